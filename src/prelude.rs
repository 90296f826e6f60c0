//! What programs commonly name, for `use shapegrad::prelude::*`.
//!
//! The traits that mostly stand in the library's own signatures, such as [`MatMul`](crate::shape::MatMul)
//! and [`Visitor`](crate::module::Visitor), are left in their modules.

pub use crate::autodiff::{Gradients, Id};
pub use crate::compile::{Compiled, Inference, compile, compile_inference};
#[cfg(feature = "cuda")]
pub use crate::cuda::{Captured, Cuda};
#[cfg(feature = "mpi")]
pub use crate::distributed::*;
pub use crate::element::{
    DType, Distribution, Element, Float, Generator, Int, Number, Precision, bf16, f16,
};
pub use crate::error::Error;
pub use crate::loss::{
    CrossEntropy, Ctc, ElementLoss, bce_with_logits, cross_entropy, ctc_loss, huber_loss, kl_div,
    l1_loss, mse_loss, nll_loss, sigmoid_focal_loss, smooth_l1_loss,
};
// Without its name, which many programs have a use for.
pub use crate::module::Weights as _;
pub use crate::module::{
    Build, Builder, Convert, Duplicate, Forward, Kind, Mode, Module, ParamInfo, Params,
};
pub use crate::nn::{
    AdaptiveAvgPool, AdaptiveAvgPool2d, AdaptiveMaxPool, AdaptiveMaxPool2d, AttentionOptions,
    AvgPool, AvgPool1d, AvgPool2d, BatchNorm, BatchNorm1d, BatchNorm2d, Bilinear, Branches,
    ConstWindow, Conv1d, Conv2d, Conv2dNoBias, ConvTranspose2d, Convolution, CrossEntropyLoss,
    DecoderBlock, Dense, DiscountedSum, Dropout, Elu, Embedding, EncoderBlock, Flatten, Frozen,
    Gelu, GeluTanh, GlobalAvgPool, GlobalMaxPool, GlobalMinPool, GroupNorm, GroupedConv2d,
    GroupedNorm, GroupedQueryAttention, Gru, GruCell, KeyValueCache, LayerNorm, LayerNormNoBias,
    LeakyReLU, Linear, LinearNoBias, LogSigmoid, LogSoftmax, Lookup, Lstm, LstmCell, MaxPool,
    MaxPool1d, MaxPool2d, MeanAll, MeanAxis, MinPool, MinPool1d, MinPool2d, MultiHead,
    MultiHeadAttention, MultiHeadAttentionNoBias, Nearest, NoBias, PReLU, ProjectedResidual, ReLU,
    Recurrent, Reshape, Residual, RmsNorm, Rotary, RowNorm, SampleLogits, Sigmoid, Silu, Softmax,
    Softplus, SquareWindow, SquaredErrorLoss, SumAll, SumAxis, Summed, Tanh,
    TransformerDecoderLayer, TransformerEncoderLayer, TransposedConvolution, Upsample, Window,
    attention, attention_with, causal_attention, masked_attention,
};
pub use crate::nn::{
    AlignCorners, AvgPool3d, BatchNorm3d, BiGru, BiLstm, Bicubic, CeilMode, CircularPad1d,
    CircularPad2d, Conv3d, ConvTranspose1d, CubeWindow, DropPath, GridSample, InstanceNorm,
    InstanceNorm1d, InstanceNorm2d, InstanceNorm3d, MaxPool3d, MinPool3d, PixelShuffle,
    PixelUnshuffle, ReflectionPad1d, ReflectionPad2d, ReplicationPad1d, ReplicationPad2d,
    StackedGru, StackedLstm, StackedRecurrent,
};
pub use crate::nn::{Fan, Init, Lora, LoraConfig, SpectralNorm, WeightNorm};
#[cfg(feature = "onnx")]
pub use crate::onnx::Onnx;
pub use crate::shape::{
    At, Axis, Broadcast, Const, Dim, Extent, Feeds, HasAxis, Minus, One, Over, Plus, Rank0, Rank1,
    Rank2, Rank3, Rank4, Rank5, Rank6, Rank7, Rank8, SameShape, Scaled, Shape, Split, StaticAxis,
    StaticShape, Times, With, WithLast,
};
pub use crate::tensor::LinearScan;
pub use crate::tensor::PadMode;
pub use crate::tensor::{
    Concat, Cpu, Device, Indexing, IntoTensor, Merge, Merged, Meshgrid, NoneTape, OwnedTape, Stack,
    Tape, Tensor, Tensor0D, Tensor1D, Tensor2D, Tensor3D, Tensor4D, trace, traced,
};
pub use crate::transform::{
    Checkpointed, checkpoint, custom_op, custom_op_traced, detect_anomaly, grad, gradcheck,
    hessian, jacobian, jvp, value_and_grad, value_and_grad_aux, vjp, vmap,
};
pub use crate::{data::*, io::*, optim::*, train::*, value::*};
pub use crate::{non_differentiable, non_trainable_module, trainable_module};
pub use shapegrad_derive::{Build, Convert, Params, Sequential, einsum};
