//! Parts of files: `only`, separate projections, the reader, and loading without drawing.

use crate::common::assert_fails;
use crate::tied_pair;
use shapegrad::kernels_run;
use shapegrad::prelude::*;

fn names(bytes: &[u8]) -> Vec<String> {
    SafetensorsReader::from_bytes(bytes).unwrap().list().into_iter().map(|x| x.name).collect()
}

#[test]
fn only_the_picked_tensors_are_saved_and_loaded() -> Result<(), Error> {
    let dev = Cpu::default();
    let (source, mut model) = (tied_pair(&dev), tied_pair(&dev));
    let last = Safetensors::new().only(|param| param.path.starts_with("2."));
    assert_eq!(names(&last.save_bytes(&source)?), ["2.bias", "2.weight"]);

    let bias = model.0.bias.array();
    assert_eq!(last.load_bytes(&mut model, &source.save_bytes()?)?.extra, [""; 0]);
    assert_eq!((model.0.bias.array(), model.2.bias.array()), (bias, source.2.bias.array()));
    assert_eq!([model.0.weight.array(), model.2.weight.array()], [source.2.weight.array(); 2]);

    let first = (source.0.clone(),).save_bytes()?;
    assert_fails(&["`2.bias` is missing"], last.load_bytes(&mut model, &first));
    assert_fails(&["only: no tensor"], last.only(|param| param.dims.is_empty()).save_bytes(&model));
    Ok(())
}

#[test]
fn separate_projections_go_in_and_out_of_the_attention() -> Result<(), Error> {
    let dev = Cpu::default();
    let [source, mut layer]: [(GroupedQueryAttention<4, 2, 1>,); 2] = dev.build();
    let layout = Safetensors::new()
        .separate_qkv()
        .rename(|path| path.replace("k_proj", "key"))
        .transpose(|path| path.ends_with("v_proj.weight"));
    let bytes = layout.save_bytes(&source)?;

    let mut file = SafetensorsReader::from_bytes(&bytes)?;
    let packed = source.0.in_proj_weight.to_vec();
    assert_eq!(file.read("0.q_proj.weight")?.to_vec::<f32>()?, packed[..16]);
    assert_eq!(file.read("0.key.weight")?.to_vec::<f32>()?, packed[16..24]);
    assert_eq!(file.read("0.v_proj.weight")?.dims(), Some(&[4, 2][..]));
    assert_eq!(file.read("0.v_proj.bias")?.dims(), Some(&[2][..]));
    layout.load_bytes(&mut layer, &bytes)?;
    assert_eq!(layer.save_bytes()?, source.save_bytes()?);

    // A file that lacks the keys leaves them as they are drawn.
    let partial =
        layout.clone().only(|param| !param.path.contains("k_proj")).save_bytes(&source)?;
    assert_fails(&["`0.key.weight` is missing"], layout.load_bytes(&mut layer, &partial));
    let build = || Ok(Cpu::seeded(5).build::<(GroupedQueryAttention<4, 2, 1>,)>());
    let (mixed, report) = layout.strict(false).load_new_bytes(&partial, build)?;
    assert_eq!(report.missing, ["0.key.weight", "0.key.bias"]);
    let drawn = build()?.0.in_proj_weight.to_vec();
    let expected = [&packed[..16], &drawn[16..24], &packed[24..]].concat();
    assert_eq!(mixed.0.in_proj_weight.to_vec(), expected);
    Ok(())
}

#[test]
fn a_file_is_listed_and_read_by_name() -> Result<(), Error> {
    let model = (tied_pair(&Cpu::default()), Cpu::default().tensor([3i64, 4]));
    let bytes = Safetensors::new().ties_once().metadata("epoch", 2).save_bytes(&model)?;
    let mut file = SafetensorsReader::from_bytes(&bytes)?;
    let last = file.list().pop().unwrap();
    assert_eq!((&*last.name, last.dims, last.dtype), ("1", vec![2], Ok(DType::I64)));
    assert_eq!(file.metadata()["epoch"], "2");
    assert_eq!(file.read("0.2.weight")?.to_vec::<f64>()?, model.0.0.weight.to_vec());
    assert_fails(&["`absent` is missing"], file.read("absent"));

    let fixtures = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/files/fixtures");
    let mut odd = SafetensorsReader::open(format!("{fixtures}/beside_complex64.safetensors"))?;
    let complex = odd.list().into_iter().find(|tensor| tensor.dtype.is_err()).unwrap();
    assert_fails(&["beside_complex64", &complex.name, "c64"], odd.read(&complex.name));
    Ok(())
}

/// The result of `work`, and the number of tensors that it drew.
fn counting_draws<T>(work: impl FnOnce() -> T) -> (T, usize) {
    let (result, kernels) = kernels_run(work);
    (result, kernels.iter().filter(|name| name.starts_with("Random")).count())
}

/// Has a draw that is no tensor of the model, one that is scaled, and plain ones.
#[derive(Params)]
struct Mixed {
    #[shapegrad(skip)]
    noise: Tensor1D<3>,
    scaled: Tensor1D<3>,
    body: Dense<usize, usize>,
    head: Linear<2, 2>,
}

impl Mixed {
    fn new(dev: &Cpu) -> Result<Self, Error> {
        let (noise, scaled) = (dev.sample_normal(), dev.sample_normal::<Rank1<3>, f32>() * 0.02);
        Ok(Self { noise, scaled, body: Dense::new(dev, (3, 2))?, head: dev.build() })
    }
}

#[test]
fn a_new_model_draws_only_what_its_file_does_not_replace() -> Result<(), Error> {
    let source = Mixed::new(&Cpu::seeded(1))?;
    let body = Safetensors::new().only(|param| param.path.starts_with("body"));
    let lenient = Safetensors::new().strict(false);
    for (bytes, draws) in [(source.save_bytes()?, 2), (body.save_bytes(&source)?, 4)] {
        let (dev, plain_dev) = (Cpu::seeded(2), Cpu::seeded(2));
        let (mut plain, all) = counting_draws(|| Mixed::new(&plain_dev).unwrap());
        let plain_report = lenient.load_bytes(&mut plain, &bytes)?;
        let (loaded, drawn) =
            counting_draws(|| lenient.load_new_bytes(&bytes, || Mixed::new(&dev)));
        let (model, report) = loaded?;
        assert_eq!((drawn, all, report), (draws, 6, plain_report));
        assert_eq!((&dev, &model).save_bytes()?, (&plain_dev, &plain).save_bytes()?);
        assert_eq!(model.noise.array(), plain.noise.array());
    }
    let strict = Safetensors::new()
        .load_new_bytes(&body.save_bytes(&source)?, || Mixed::new(&Cpu::default()));
    assert_fails(&["`head.weight` is missing"], strict);
    Ok(())
}

#[test]
fn a_draw_that_is_read_or_sent_to_another_thread_is_made() -> Result<(), Error> {
    let empty = ().save_bytes()?;
    let read = || Ok(Cpu::default().sample_uniform::<(), f32>().item());
    assert_eq!(Safetensors::new().load_new_bytes(&empty, read)?.0, read()?);
    let sent = || {
        let draw: Tensor1D<2> = Cpu::default().sample_uniform();
        Ok(std::thread::spawn(|| draw.sum().item()).join().unwrap())
    };
    assert_eq!(Safetensors::new().load_new_bytes(&empty, sent)?.0, sent()?);
    Ok(())
}
