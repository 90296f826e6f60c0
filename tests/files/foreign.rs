//! Files that other programs wrote, or that were meant for another model or another reader.

use super::*;
use std::fs;

#[test]
fn a_tensor_loads_from_beside_one_of_an_unknown_type() -> Outcome {
    let dev = Cpu::default();
    for (file, other, dtype) in [
        ("beside_complex64.safetensors", "freqs_cis", "c64"),
        ("beside_fp8_fnuz.safetensors", "other", "f8_e4m3fnuz"),
    ] {
        let mut weight: Tensor<Rank2<2, 3>> = dev.full(-1.0);
        Safetensors::new().prefix("weight").load(&mut weight, fixture(file))?;
        assert_eq!(weight.array(), [[0.0, 1.0, 2.0], [3.0, 4.0, 5.0]]);

        let listing = Safetensors::new().strict(false).load(&mut (), fixture(file))?;
        assert_eq!(listing.extra, [other, "weight"]);
        let mut bytes: Tensor<Rank1<2>, u8> = dev.zeros();
        let result = Safetensors::new().prefix(other).load(&mut bytes, fixture(file));
        assert_fails(&[other, dtype, "u8 is needed"], result);
    }
    Ok(())
}

#[test]
fn a_batch_norm_loads_whatever_became_of_its_counter() -> Outcome {
    let dev = Cpu::default();
    for (file, count) in [("bn_without_count.safetensors", 7), ("bn_all_half.safetensors", 0)] {
        let mut norm: BatchNorm2d<3> = dev.build();
        (norm.num_batches_tracked, norm.running_var) = (dev.tensor(7), dev.zeros());
        norm.load(fixture(file))?;
        assert_eq!((norm.num_batches_tracked.item(), norm.running_var.array()), (count, [1.0; 3]));
    }

    let mut model: (BatchNorm1d<3>,) = dev.build();
    let counter = Safetensors::new().prefix("0.num_batches_tracked");
    let lenient = Safetensors::new().strict(false);
    for (bytes, count) in [
        (counter.save_bytes(&dev.tensor(1000.0f32).cast::<bf16>())?, 1000),
        (counter.save_bytes(&dev.tensor([12i32]))?, 12),
    ] {
        lenient.load_bytes(&mut model, &bytes)?;
        assert_eq!(model.0.num_batches_tracked.item(), count);
    }
    let two = counter.save_bytes(&dev.tensor([1i64, 2]))?;
    assert_fails(&["[2]", "[] is needed"], lenient.load_bytes(&mut model, &two));
    Ok(())
}

#[test]
fn a_load_with_the_wrong_prefix_says_which_would_fit() -> Outcome {
    let mut model: [Linear<1, 1>; 100] = Cpu::default().build();
    let (bare, bert) = (model.save_bytes()?, Safetensors::new().prefix("bert").save_bytes(&model)?);
    let expected = "\
safetensors bytes: the tensors do not fit the model:
  `0.weight` is missing from the file
  `0.bias` is missing from the file
  `1.weight` is missing from the file
  197 more are missing from the file
  `bert.0.bias` is extra in the file
  `bert.0.weight` is extra in the file
  `bert.1.bias` is extra in the file
  197 more are extra in the file
  with `prefix(\"bert\")`, the file has 200 of the model's 200 names";
    assert_eq!(model.load_bytes(&bert).unwrap_err().to_string(), expected);

    let roberta = Safetensors::new().prefix("roberta");
    assert_fails(&["`prefix(\"bert\")`"], roberta.load_bytes(&mut model, &bert));
    assert_fails(&["with no prefix"], roberta.load_bytes(&mut model, &bare));
    assert_fails(&["200 names of the model's part `1`"], ((), &mut model).load_bytes(&bare));

    let message = Cpu::default().build::<[Linear<1, 2>; 100]>().load_bytes(&bare).unwrap_err();
    assert!(message.to_string().ends_with("\n  197 more have another shape or type in the file"));
    Ok(())
}

#[test]
fn each_reader_says_what_a_file_of_another_format_is() -> Outcome {
    let (dev, file) = (Cpu::default(), tempfile::NamedTempFile::new()?);
    let path = file.path();
    for (bytes, advice) in [
        (fs::read(fixture("legacy.pt"))?, "safetensors.torch.save_file"),
        (fs::read(fixture("pickle.pt"))?, "safetensors.torch.save_file"),
        (fs::read(fixture("f4.npy"))?, "load_npy"),
        (dev.save_bytes()?, "Save::load"),
        (b"\n<!DOCTYPE html><title>Sign in</title>".into(), "web page"),
        (b"version https://git-lfs.github.com/spec/v1\n".into(), "git lfs pull"),
        (b"\x89HDF\r\n\x1a\n\0\0\0\0\0\x08\x08\0".into(), "HDF5"),
        (b"GGUF\x03\0\0\0\x23\x01\0\0\0\0\0\0".into(), "GGUF"),
        (fs::read(fixture("sharded/model.safetensors.index.json"))?, "ends in `.json`"),
    ] {
        fs::write(path, bytes)?;
        if advice != "Save::load" {
            assert_fails(&[advice], dev.fork().load(path));
        }
        assert_fails(&[advice], load_idx::<(), u8, _>(&dev, path));
        #[cfg(feature = "npy")]
        {
            if advice != "load_npy" {
                assert_fails(&[advice], load_npy::<(), u8, _>(&dev, path));
            }
            let member = NpzReader::open(path).and_then(|mut all| all.load::<(), u8, _>(&dev, "x"));
            assert_fails(&[advice], member);
        }
    }
    Ok(())
}

#[cfg(feature = "npy")]
#[test]
fn an_npy_file_of_python_2_loads() -> Outcome {
    let x: Tensor<Rank2<2, 3>> = load_npy(&Cpu::default(), fixture("python2_long.npy"))?;
    assert_eq!(x.array(), [[0.0, 1.0, 2.0], [3.0, 4.0, 5.0]]);
    Ok(())
}
