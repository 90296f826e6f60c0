//! The options of `Safetensors`.

use super::*;
use safetensors::SafeTensors;
use std::fs;

type Pair = (Linear<2, 3>, Linear<3, 2>);

#[test]
fn a_prefix_picks_one_part_of_a_file() -> Outcome {
    let dev = Cpu::default();
    let layers: [Linear<2, 2>; 11] = dev.build();
    let mut layer: Linear<2, 2> = dev.build();
    let report = Safetensors::new().prefix("1").load_bytes(&mut layer, &layers.save_bytes()?)?;
    assert!(report.extra.is_empty(), "`10.weight` is not under `1`");
    assert_eq!(layer.weight.array(), layers[1].weight.array());
    Ok(())
}

#[test]
fn names_and_layouts_are_mapped_both_ways() -> Outcome {
    let dev = Cpu::default();
    let options = Safetensors::new()
        .prefix("net.")
        .rename(|path| path.replace("weight", "w"))
        .rename(|name| name.to_uppercase())
        .transpose(|_| true);
    // Large enough to be converted in several pieces.
    let saved: Linear<301, 400> = dev.build();
    let bytes = options.save_bytes(&saved)?;
    let file = SafeTensors::deserialize(&bytes)?;
    assert_eq!(file.tensor("net.W")?.shape(), [301, 400]);
    assert_eq!(file.tensor("net.W")?.data()[4..8], saved.weight.get([1, 0]).to_le_bytes());

    let mut loaded: Linear<301, 400, f64> = dev.build();
    options.load_bytes(&mut loaded, &bytes)?;
    assert_eq!(loaded.save_bytes()?, saved.cast::<f64>().save_bytes()?);

    assert_fails(&["`net.same`", "twice"], options.rename(|_| "same".into()).save_bytes(&saved));
    Ok(())
}

#[test]
fn a_flax_kernel_is_permuted_both_ways() -> Outcome {
    let flax = |axes: [usize; 4]| {
        let named = Safetensors::new().rename(|path| path.replace("weight", "kernel"));
        named.transpose(|_| true).permute(|_| true, axes)
    };
    let (dev, path) = (Cpu::default(), fixture("flax_conv.safetensors"));
    let mut conv: Conv2d<3, 8, 3> = dev.build();
    flax([2, 3, 1, 0]).load(&mut conv, &path)?;
    // The file counts up through `[height, width, in, out]`.
    let counting = dev.arange::<216, f32>().reshape::<Rank4<3, 3, 3, 8>>();
    for (n, value) in conv.weight.to_vec().into_iter().enumerate() {
        assert_eq!(value, counting.get([n / 3 % 3, n % 3, n / 9 % 3, n / 27]));
    }

    let (ours, theirs) = (flax([2, 3, 1, 0]).save_bytes(&conv)?, fs::read(&path)?);
    let (ours, theirs) = (SafeTensors::deserialize(&ours)?, SafeTensors::deserialize(&theirs)?);
    assert_eq!(ours.tensor("kernel")?, theirs.tensor("kernel")?);

    assert_fails(&["[2, 3, 1, 1]", "each axis"], flax([2, 3, 1, 1]).save_bytes(&conv));
    assert_fails(&["[2, 3, 1, 4]", "each axis"], flax([2, 3, 1, 4]).load(&mut conv, &path));
    Ok(())
}

#[test]
fn a_lenient_load_reports_what_it_left() -> Outcome {
    let dev = Cpu::default();
    let saved: (LinearNoBias<2, 3>, Linear<3, 2>, Linear<1, 1>) = dev.build();
    let options = Safetensors::new().metadata("note", "naïve \"text\"").strict(false);
    let bytes = options.save_bytes(&saved)?;
    let mut model: Pair = dev.build();
    let bias = model.0.bias.array();

    let report = options.clone().ignore(|name| name == "2.bias").load_bytes(&mut model, &bytes)?;
    assert_eq!(report.missing, ["0.bias"]);
    assert_eq!(report.extra, ["2.weight"]);
    assert_eq!(report.metadata["note"], "naïve \"text\"");
    assert_eq!(report.metadata["shapegrad.format"], "1");
    assert_eq!((model.0.weight.array(), model.0.bias.array()), (saved.0.weight.array(), bias));

    assert_fails(&["[3, 2]"], options.load_bytes(&mut dev.build::<(Linear<2, 4>,)>(), &bytes));
    Ok(())
}

#[test]
fn a_new_set_of_shards_replaces_the_old_one() -> Outcome {
    let (dev, folder) = (Cpu::default(), tempfile::tempdir()?);
    let index = folder.path().join("model.safetensors.index.json");
    let mut loaded: Pair = dev.build();
    for (limit, first, count) in [
        (40, "model-00001-of-00002.safetensors", 2),
        (40, "model-00001-of-00002-2.safetensors", 2),
        (1, "model-00001-of-00004.safetensors", 4),
    ] {
        let saved: Pair = dev.build();
        Safetensors::new().shard_size(limit).save(&saved, &index)?;
        let files = file_names(folder.path());
        assert_eq!((files[0].as_str(), files.len()), (first, count + 1));
        loaded.load(&index)?;
        assert_eq!(loaded.save_bytes()?, saved.save_bytes()?);
    }

    let copy = folder.path().join("mode.json");
    fs::write(&copy, "\u{feff}".to_string() + &fs::read_to_string(&index)?)?;
    loaded.load(&copy)?;
    loaded.save(&copy)?;
    loaded.load(&index)?;

    fs::remove_file(folder.path().join("model-00004-of-00004.safetensors"))?;
    assert_fails(&["model-00004-of-00004"], loaded.load(&index));
    fs::write(&index, r#"{"weight_map": {"0.weight": "../elsewhere"}}"#)?;
    assert_fails(&["../elsewhere", "not beside"], loaded.load(&index));
    let single = folder.path().join("single");
    assert_fails(&["single.index.json"], Safetensors::new().shard_size(1).save(&loaded, single));
    Ok(())
}
