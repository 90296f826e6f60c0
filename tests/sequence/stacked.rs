//! Stacks of recurrent layers, against what `make_fixtures.py` had PyTorch save and work out.

use super::*;

const PYTORCH: &[u8] = include_bytes!("pytorch.safetensors");

fn load(value: &mut impl Params, prefix: &str) -> Result<(), Error> {
    Safetensors::new().prefix(prefix).load_bytes(value, PYTORCH).map(drop)
}

fn pytorch(name: &str) -> Vec<f64> {
    SafetensorsReader::from_bytes(PYTORCH).unwrap().read(name).unwrap().to_vec().unwrap()
}

#[test]
fn a_state_dict_of_pytorch_gives_its_results_on_a_padded_batch() -> Result<(), Error> {
    let (dev, lengths) = (Cpu::default(), [2, 4, 1]);
    let (mut lstm, mut gru): (BiLstm<2, 3, 2, f64>, StackedGru<2, 3, 4, f64>) = dev.build();
    let mut x = steps::<2>(&dev, 3, 4);
    let mut first = (steps::<3>(&dev, 4, 3), steps::<3>(&dev, 4, 3));
    load(&mut lstm, "lstm.weights")?;
    load(&mut gru, "gru.weights")?;
    load(&mut x, "x")?;
    load(&mut first, "first")?;

    let (y, hidden) = gru.forward((x.clone(), Some(first.0.clone()), lengths));
    assert_same(&y.to_vec(), &pytorch("gru.y"));
    assert_same(&hidden.to_vec(), &pytorch("gru.hidden"));
    let (y, (hidden, cell)) = lstm.forward((x, Some(first), lengths));
    assert_same(&y.to_vec(), &pytorch("lstm.y"));
    assert_same(&hidden.to_vec(), &pytorch("lstm.hidden"));
    assert_same(&cell.to_vec(), &pytorch("lstm.cell"));

    let names = paths(&lstm.cast::<f32>());
    assert_eq!((names.len(), names[12].as_str()), (16, "weight_ih_l1_reverse"));
    Ok(())
}

#[test]
fn dropout_comes_between_the_layers_and_only_in_training() {
    let dev = Cpu::default();
    let (mut gru, x) = (dev.build::<StackedGru<2, 3, 2, f64>>(), steps::<2>(&dev, 2, 4));
    let plain = gru.forward(x.clone()).to_vec();
    gru.dropout.rate = 1.0;
    assert_same(&gru.forward(x.clone()).to_vec(), &plain);
    let of_nothing = gru.layers[1].forward(steps::<3>(&dev, 2, 4).zeros_like());
    assert_same(&gru.forward_mut(x).to_vec(), &of_nothing.to_vec());
}

#[test]
fn bad_sizes_of_a_stack_are_errors_with_numbers() {
    type Stack = StackedRecurrent<GruCell, usize, Const<3>, usize, usize, f64>;
    let dev = Cpu::default();
    assert_fails(&["not 0 and 1"], Stack::new(&dev, (2, Const), 0, 1));
    assert_fails(&["not 1 and 3"], Stack::new(&dev, (2, Const), 1, 3));
    let gru = Stack::new(&dev, (2, Const), 2, 2).unwrap();
    let input = (steps::<2>(&dev, 5, 1), Some(steps::<3>(&dev, 2, 5)));
    assert_fails(&["[2, 5, 3]", "4 recurrent layers"], gru.try_forward(input));
}
