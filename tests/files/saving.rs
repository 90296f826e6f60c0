//! Round trips, PyTorch's files, and saves that fail.

use super::*;
use common::child::{assert_passed, child_path, rerun};
use std::fs;

type Torch = (Linear<3, 3>, BatchNorm1d<3>, ReLU, Linear<3, 3>);

fn tied(dev: &Cpu) -> Torch {
    let mut model: Torch = dev.build();
    model.3.weight = model.0.weight.tied();
    model
}

#[test]
fn every_element_type_rank_and_layout_comes_back() -> Outcome {
    let make = |seed| {
        let dev = Cpu::seeded(seed);
        let x = dev.sample_normal::<Rank2<2, 3>, f64>() * 50.0;
        let floats = (x.clone().cast::<f32>(), x.clone().cast::<f16>(), x.clone().cast::<bf16>());
        let wide = (x.clone().cast::<i64>(), x.clone().cast::<i32>(), x.clone().cast::<i16>());
        let narrow = (x.clone().cast::<i8>(), x.clone().cast::<u8>(), x.clone().cast::<bool>());
        let odd = (x.clone().sum(), dev.zeros::<Rank2<0, 3>, f32>(), x.transpose::<0, 1>());
        (floats, wide, narrow, odd)
    };
    let (saved, mut loaded) = (make(1), make(2));
    let ids = loaded.params();
    loaded.load_bytes(&saved.save_bytes()?)?;
    assert_eq!(loaded.params(), ids);
    assert_eq!(loaded.3.2.array(), saved.3.2.array());
    assert_eq!(loaded.save_bytes()?, saved.save_bytes()?);
    Ok(())
}

#[test]
fn pytorchs_files_load_into_tied_and_untied_models() -> Outcome {
    let dev = Cpu::default();
    for name in
        ["state_dict.safetensors", "tied_once.safetensors", "sharded/model.safetensors.index.json"]
    {
        for mut model in [tied(&dev), dev.build()] {
            let report = Safetensors::new().load(&mut model, fixture(name))?;
            let expected: Vec<f32> = serde_json::from_str(&report.metadata["output"])?;
            let output = model.forward(dev.tensor([[1.0, -2.0, 3.0]])).to_vec();
            assert!(output.iter().zip(&expected).all(|(a, b)| (a - b).abs() < 1e-6), "{name}");
            assert_eq!(model.1.num_batches_tracked.item(), 2);
        }
    }
    Ok(())
}

#[test]
fn a_tie_survives_a_load_and_trains_on() -> Outcome {
    let dev = Cpu::default();
    let saved = tied(&dev);
    let (twice, once) = (saved.save_bytes()?, Safetensors::new().ties_once().save_bytes(&saved)?);
    assert!(safetensors::SafeTensors::deserialize(&twice)?.tensor("3.weight").is_ok());
    assert!(safetensors::SafeTensors::deserialize(&once)?.tensor("3.weight").is_err());
    for bytes in [twice, once] {
        let mut model = tied(&dev);
        let mut adam = Adam::new(&model, AdamConfig::default());
        model.load_bytes(&bytes)?;
        assert_eq!(model.3.weight.array(), saved.0.weight.array());
        let x: Tensor<Rank2<4, 3>> = dev.sample_normal();
        let gradients = model.forward_mut(x.traced()).square().sum().backward();
        adam.update(&mut model, &gradients)?;
        assert_eq!(model.3.weight.array(), model.0.weight.array());
    }

    let untied = dev.build::<Torch>().save_bytes()?;
    assert_fails(&["`0.weight`", "`3.weight`", "tied"], tied(&dev).load_bytes(&untied));
    Ok(())
}

#[test]
fn moments_go_on_in_a_new_process() -> Outcome {
    let mut p = Cpu::default().tensor(1.0f32);
    let mut adam = Adam::new(&p, AdamConfig { lr: 0.1, ..Default::default() });
    if let Some(path) = child_path() {
        (&mut p, &mut adam).load(path)?;
        let gradients = (p.trace() * -3.0).backward();
        adam.update(&mut p, &gradients)?;
        assert!((p.item() - 0.949419).abs() < 1e-6, "{p}");
        return Ok(());
    }
    let gradients = (p.trace() * 1.0).backward();
    adam.update(&mut p, &gradients)?;
    let folder = tempfile::tempdir()?;
    (&p, &adam).save(folder.path().join("run"))?;
    assert_passed(rerun(&folder.path().join("run"), None)?);
    Ok(())
}

#[test]
fn a_failed_load_lists_every_fault_and_changes_nothing() -> Outcome {
    let dev = Cpu::default();
    let mut run = (dev.fork(), dev.build::<(Linear<2, 3>, Linear<3, 2>)>());
    let before = run.save_bytes()?;

    let last = (&dev, dev.build::<Linear<2, 3>>(), dev.build::<Linear<3, 4>>());
    let misshapen = (last.0, (last.1, last.2)).save_bytes()?;
    assert_fails(
        &["`1.1.weight` is [4, 3]", "`1.1.bias` is [4]", "[2]"],
        run.load_bytes(&misshapen),
    );

    let other = (&dev, dev.build::<(LinearNoBias<2, 3>, Linear<3, 2>, Linear<1, 1>)>());
    let faults = ["`1.0.bias` is missing", "`1.2.weight` is extra", "`1.2.bias` is extra"];
    assert_fails(&faults, run.load_bytes(&other.save_bytes()?));

    let whole = (&dev, dev.build::<(Linear<2, 3>, Linear<3, 2>)>()).save_bytes()?;
    for length in 0..whole.len() {
        assert_fails(&["cut short"], run.load_bytes(&whole[..length]));
    }
    assert_fails(&["&mut"], (&mut run.0, &run.1).load_bytes(&whole));
    assert_fails(&["no/such/file"], run.load("no/such/file"));
    assert_eq!(run.save_bytes()?, before);
    Ok(())
}

#[test]
fn floats_convert_and_nothing_else_does() -> Outcome {
    let dev = Cpu::default();
    let mut weight: Tensor<Rank1<2>> = dev.zeros();
    weight.load_bytes(&dev.tensor([0.1f64, -3.0]).save_bytes()?)?;
    assert_eq!(weight.array(), [0.1, -3.0]);
    assert_fails(&["i32", "f32"], weight.load_bytes(&dev.tensor([1i32, 2]).save_bytes()?));
    assert_fails(&["f32", "i64"], dev.tensor([1i64, 2]).load_bytes(&weight.save_bytes()?));
    Ok(())
}

/// Past `ulimit -f`, a process is killed; or, if it ignores the signal, fails as on a full disk.
#[cfg(unix)]
#[test]
fn a_failed_or_killed_write_leaves_the_old_file_whole() -> Outcome {
    let dev = Cpu::default();
    let make = |value| (dev.full::<Rank1<2>, f32>(value), dev.full::<Rank1<100_000>, f32>(value));
    let options = |path: &Path| match path.extension().is_some() {
        true => Safetensors::new().shard_size(8),
        false => Safetensors::new(),
    };
    if let Some(path) = child_path() {
        assert!(matches!(options(&path).save(&make(2.0), &path), Err(Error::Io { .. })));
        return Ok(());
    }
    for name in ["single", "index.json"] {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join(name);
        options(&path).save(&make(1.0), &path)?;
        let files = file_names(folder.path());

        assert_passed(rerun(&path, Some("trap '' XFSZ; ulimit -f 64"))?);
        assert_eq!(file_names(folder.path()), files);
        assert_eq!(rerun(&path, Some("ulimit -c 0; ulimit -f 64"))?.status.code(), None);

        let mut loaded = make(0.0);
        loaded.load(&path)?;
        assert_eq!(loaded.save_bytes()?, make(1.0).save_bytes()?);

        // The next save removes the draft, unless its writer is alive and so has the lock.
        let drafts =
            || file_names(folder.path()).into_iter().filter(|name| name.ends_with(".partial"));
        let draft = fs::File::open(folder.path().join(drafts().next().unwrap()))?;
        draft.lock()?;
        loaded.save(&path)?;
        assert_eq!(drafts().count(), 1);
        draft.unlock()?;
        loaded.save(&path)?;
        assert_eq!(drafts().count(), 0);
    }
    Ok(())
}

#[test]
fn saves_to_one_path_at_once_all_succeed_and_each_leaves_a_whole_file() -> Outcome {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("x".repeat(255));
    let save = |value: f32| {
        let mut x = Cpu::default().full::<Rank1<10_000>, f32>(value);
        for _ in 0..20 {
            x.save(&path).unwrap();
            x.load(&path).unwrap();
            assert_eq!(x.clone().min().item(), x.clone().max().item());
        }
    };
    std::thread::scope(|scope| (0..4).for_each(|n| drop(scope.spawn(move || save(n as f32)))));
    assert_eq!(file_names(folder.path()).len(), 1);
    Ok(())
}

/// A kernel's sums follow its operands' strides, and an update makes a weight contiguous.
#[test]
fn a_weight_that_starts_as_a_view_resumes_with_the_same_bits() -> Outcome {
    let start = || {
        let dev = Cpu::seeded(1);
        let mut layers: [Linear<64, 32>; 2] = dev.build();
        for layer in &mut layers {
            layer.weight.assign(dev.sample_normal::<Rank2<64, 32>, f32>().transpose::<0, 1>());
        }
        let [frozen, trained] = layers;
        (Frozen::new(frozen), trained)
    };
    let (mut model, x) = (start(), Cpu::seeded(2).sample_normal::<Rank2<2, 64>, f32>());
    let mut sgd = common::sgd(&model, 0.1);
    for step in 0..2 {
        let mut resumed = start();
        resumed.load_bytes(&model.save_bytes()?)?;
        assert_eq!(resumed.0.forward(x.clone()).array(), model.0.forward(x.clone()).array());
        assert_eq!(
            resumed.1.forward(x.clone()).array(),
            model.1.forward(x.clone()).array(),
            "{step}"
        );
        let gradients = model.1.forward(x.trace()).sum().backward();
        sgd.update(&mut model, &gradients)?;
    }
    Ok(())
}

#[cfg(unix)]
#[test]
fn a_save_keeps_links_and_permissions() -> Outcome {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let (dev, folder) = (Cpu::default(), tempfile::tempdir()?);
    let (file, link) = (folder.path().join("file"), folder.path().join("link"));
    dev.tensor(1.0f32).save(&file)?;
    fs::set_permissions(&file, fs::Permissions::from_mode(0o640))?;
    symlink(&file, &link)?;

    dev.tensor(2.0f32).save(&link)?;
    assert_eq!(fs::read(&file)?, dev.tensor(2.0f32).save_bytes()?);
    assert_eq!(file.metadata()?.permissions().mode() & 0o777, 0o640);
    assert_eq!(file_names(folder.path()), ["file", "link"]);
    assert_fails(&["not a regular file"], dev.save(folder.path()));
    Ok(())
}
