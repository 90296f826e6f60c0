//! `.npy` and `.npz`, against files that NumPy wrote.

use super::*;

type Block = Rank3<2, 3, 4>;

fn counting<E: Element>() -> Vec<E> {
    (0..24).map(|n: i64| n.to()).collect()
}

/// Reads `name`, and has it come back from each kind of file that we write.
fn check<E: Element>(name: &str, expected: &[E]) -> Outcome {
    let (dev, folder) = (Cpu::default(), tempfile::tempdir()?);
    let x: Tensor<Block, E> = NpzReader::open(fixture("compressed.npz"))?.load(&dev, name)?;
    assert_eq!(x.to_vec(), expected, "{name}");

    let path = folder.path().join("copy");
    x.save_npy(&path)?;
    assert_eq!(load_npy::<Block, E, _>(&dev, &path)?.to_vec(), expected);
    for writer in [NpzWriter::new(), NpzWriter::new().compressed()] {
        writer.with("x", &x).save(&path)?;
        assert_eq!(NpzReader::open(&path)?.load::<Block, E, _>(&dev, "x")?.to_vec(), expected);
    }
    Ok(())
}

#[test]
fn every_type_loads_in_either_byte_order_and_memory_order() -> Outcome {
    for suffix in ["", "_big_fortran"] {
        check::<f64>(&format!("f8{suffix}"), &counting())?;
        check::<f32>(&format!("f4{suffix}"), &counting())?;
        check::<f16>(&format!("f2{suffix}"), &counting())?;
        check::<i64>(&format!("i8{suffix}"), &counting())?;
        check::<i32>(&format!("i4{suffix}"), &counting())?;
        check::<i16>(&format!("i2{suffix}"), &counting())?;
        check::<i8>(&format!("i1{suffix}"), &counting())?;
        check::<u8>(&format!("u1{suffix}"), &counting())?;
        check::<f32>(&format!("f8{suffix}"), &counting())?;
    }
    check::<bf16>("bf16", &counting())?;
    check("b1", &Vec::from_iter((0..24).map(|n| n % 3 == 0)))
}

#[test]
fn plain_files_scalars_and_empty_arrays_load() -> Outcome {
    let (dev, folder) = (Cpu::default(), tempfile::tempdir()?);
    for name in ["f4.npy", "version2.npy"] {
        assert_eq!(load_npy::<Block, f32, _>(&dev, fixture(name))?.to_vec(), counting::<f32>());
    }
    let mut stored = NpzReader::open(fixture("stored.npz"))?;
    assert_eq!(stored.names(), ["f4", "größe"]);
    assert_eq!(stored.load::<Block, i16, _>(&dev, "größe")?.to_vec(), counting::<i16>());

    let mut file = NpzReader::open(fixture("compressed.npz"))?;
    let scalar: Tensor<()> = file.load(&dev, "scalar")?;
    let empty: Tensor<(usize, usize)> = file.load(&dev, "empty")?;
    let path = folder.path().join("copy.npz");
    NpzWriter::new().with("a", &empty).with("a", &scalar).with("b", &empty).save(&path)?;
    let mut file = NpzReader::open(&path)?;
    assert_eq!(file.load::<(), f32, _>(&dev, "a")?.item(), 2.5);
    assert_eq!(file.load::<(usize, usize), f32, _>(&dev, "b")?.dims(), [0, 3]);
    Ok(())
}

#[test]
fn what_no_tensor_can_hold_is_refused_by_name() -> Outcome {
    let dev = Cpu::default();
    let mut file = NpzReader::open(fixture("compressed.npz"))?;
    let mut load = |name| file.load::<Block, f32, _>(&dev, name);
    assert_fails(&["compressed.npz[\"objects\"]", "object array"], load("objects"));
    assert_fails(&["is structured"], load("structured"));
    assert_fails(&["<u2", "f32"], load("u2"));
    assert_fails(&["V2", "f32"], load("bf16"));
    assert_fails(&["i32", "f32"], load("i4"));
    assert_fails(&["[0, 3]", "[2, 3, 4]"], load("empty"));
    assert_fails(&["no such array", "scalar"], load("absent"));
    assert_fails(&["NpzReader"], load_npy::<Block, f32, _>(&dev, fixture("stored.npz")));
    assert_fails(&["f4.npy", "archive"], NpzReader::open(fixture("f4.npy")));
    Ok(())
}
