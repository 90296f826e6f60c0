//! Each path that the rustdoc of release 0.1 shows.

#![allow(unused_imports)]

mod root {
    use shapegrad::{
        Build, Const, Convert, Cpu, Error, Gradients, Id, One, Params, Sequential, Tensor,
        non_differentiable, non_trainable_module, rand, trainable_module,
    };
}

#[cfg(feature = "cuda")]
mod cuda {
    use shapegrad::cuda::{Captured, Cuda, CudaTensors};
}

mod data {
    use shapegrad::data::{Batches, Dataset, Subset};
}

#[cfg(feature = "mpi")]
mod distributed {
    use shapegrad::distributed::{ProcessGroup, ReduceOp};
}

mod element {
    use shapegrad::element::{
        BoolKind, DType, Distribution, Element, Float, FloatKind, Generator, Int, IntKind, Number,
        Precision, bf16, f16,
    };
}

mod io {
    #[cfg(feature = "ndarray")]
    use shapegrad::io::from_ndarray;
    use shapegrad::io::{LoadReport, Safetensors, Save, load_idx};
    #[cfg(feature = "npy")]
    use shapegrad::io::{NpzReader, NpzWriter, load_npy};
}

mod loss {
    use shapegrad::loss::{
        ClassTarget, CrossEntropy, ElementLoss, bce_with_logits, cross_entropy, huber_loss, kl_div,
        l1_loss, mse_loss, nll_loss, smooth_l1_loss,
    };
}

mod module {
    use shapegrad::module::{
        AsConstant, AsModel, Build, Builder, Convert, Converter, Differentiable, Duplicate,
        Forward, Kind, Mapping, Mode, Module, ParamInfo, Params, State, ToDevice, ToElement,
        Visitor, VisitorMut,
    };
}

mod nn {
    use shapegrad::nn::{
        AdaptiveAvgPool, AdaptiveAvgPool2d, AdaptiveMaxPool, AdaptiveMaxPool2d, AttentionOptions,
        AvgPool, AvgPool1d, AvgPool2d, BatchNorm, BatchNorm1d, BatchNorm2d, Bias, Bilinear,
        Branches, ConstWindow, Conv1d, Conv2d, Conv2dNoBias, ConvTranspose2d, Convolution,
        CrossEntropyLoss, DecoderBlock, Dense, DiscountedSum, Dropout, Elu, Embedding,
        EncoderBlock, FeedForward, Flatten, Frozen, Gelu, GeluTanh, GlobalAvgPool, GlobalMaxPool,
        GlobalMinPool, GroupNorm, GroupedConv2d, GroupedNorm, GroupedQueryAttention, Gru, GruCell,
        Image, Interpolation, KeyValueCache, LayerNorm, LayerNormNoBias, LeakyReLU, Linear,
        LinearNoBias, LogSigmoid, LogSoftmax, Lookup, Lstm, LstmCell, MaxPool, MaxPool1d,
        MaxPool2d, MeanAll, MeanAxis, MinPool, MinPool1d, MinPool2d, MultiHead, MultiHeadAttention,
        MultiHeadAttentionNoBias, Nearest, NoBias, PReLU, ProjectedResidual, ReLU, Recurrent,
        RecurrentCell, Reshape, Residual, RmsNorm, Rotary, RowNorm, SampleLogits, Side, Sides,
        Sigmoid, Silu, Slides, SlidesOver, Softmax, Softplus, SquareWindow, SquaredErrorLoss,
        SumAll, SumAxis, Summed, Tanh, TransformerDecoderLayer, TransformerEncoderLayer,
        TransposedConvolution, Upsample, Window, attention, causal_attention, masked_attention,
    };
}

mod optim {
    use shapegrad::optim::{
        Adagrad, AdagradConfig, Adam, AdamConfig, AdamW, AdamWConfig, CustomOptimizer, LossScaler,
        Momentum, Optimizer, ParamGroup, Plateau, RmsProp, RmsPropConfig, Schedule, Sgd, SgdConfig,
        UpdateRule, UpdateStep, WeightAverage, WeightDecay,
    };
}

mod prelude {
    #[cfg(feature = "ndarray")]
    use shapegrad::prelude::from_ndarray;
    use shapegrad::prelude::{
        Adagrad, AdagradConfig, Adam, AdamConfig, AdamW, AdamWConfig, AdaptiveAvgPool,
        AdaptiveAvgPool2d, AdaptiveMaxPool, AdaptiveMaxPool2d, At, AttentionOptions, AvgPool,
        AvgPool1d, AvgPool2d, Axis, BatchNorm, BatchNorm1d, BatchNorm2d, Batches, Bilinear,
        Branches, Broadcast, Build, Builder, Checkpointed, Concat, Const, ConstWindow, Conv1d,
        Conv2d, Conv2dNoBias, ConvTranspose2d, Convert, Convolution, Cpu, CrossEntropy,
        CrossEntropyLoss, CustomOptimizer, DType, Dataset, DecoderBlock, Dense, Device, Dim,
        DiscountedSum, Distribution, Dropout, Duplicate, Element, ElementLoss, Elu, Embedding,
        EncoderBlock, Error, Extent, Feeds, Flatten, Float, Forward, Frozen, Gelu, GeluTanh,
        Generator, GlobalAvgPool, GlobalMaxPool, GlobalMinPool, Gradients, GroupNorm,
        GroupedConv2d, GroupedNorm, GroupedQueryAttention, Gru, GruCell, HasAxis, Id, Indexing,
        Int, IntoTensor, KeyValueCache, Kind, LayerNorm, LayerNormNoBias, LeakyReLU, Linear,
        LinearNoBias, LoadReport, LogSigmoid, LogSoftmax, Lookup, LossOutput, LossScaler, Lstm,
        LstmCell, MaxPool, MaxPool1d, MaxPool2d, MeanAll, MeanAxis, Merge, Merged, MinPool,
        MinPool1d, MinPool2d, Minus, Mode, Module, Momentum, Monitor, MultiHead,
        MultiHeadAttention, MultiHeadAttentionNoBias, Nearest, NoBias, NoneTape, Number, One,
        Optimizer, Over, OwnedTape, PReLU, ParamGroup, ParamInfo, Params, Plateau, Plus, Precision,
        ProjectedResidual, Rank0, Rank1, Rank2, Rank3, Rank4, Rank5, Rank6, Rank7, Rank8, ReLU,
        Recurrent, Reshape, Residual, RmsNorm, RmsProp, RmsPropConfig, Rotary, RowNorm,
        Safetensors, SameShape, SampleLogits, Save, Scaled, Schedule, Sequential, Sgd, SgdConfig,
        Shape, Sigmoid, Silu, Softmax, Softplus, Split, SquareWindow, SquaredErrorLoss, Stack,
        StaticAxis, StaticShape, Subset, SumAll, SumAxis, Summary, Summed, Tanh, Tape, Tensor,
        Tensor0D, Tensor1D, Tensor2D, Tensor3D, Tensor4D, Times, TransformerDecoderLayer,
        TransformerEncoderLayer, TransposedConvolution, UpdateRule, UpdateStep, Upsample, Value,
        ValueKind, ValueShape, WeightAverage, WeightDecay, Window, With, WithLast, attention,
        bce_with_logits, bf16, causal_attention, checkpoint, cross_entropy, custom_op,
        custom_op_traced, detect_anomaly, f16, grad, gradcheck, hessian, huber_loss, jacobian, jvp,
        kl_div, l1_loss, load_idx, masked_attention, mse_loss, nll_loss, non_differentiable,
        non_trainable_module, smooth_l1_loss, trace, traced, trainable_module, value_and_grad,
        value_and_grad_aux, vjp,
    };
    #[cfg(feature = "cuda")]
    use shapegrad::prelude::{Captured, Cuda};
    #[cfg(feature = "npy")]
    use shapegrad::prelude::{NpzReader, NpzWriter, load_npy};
    #[cfg(feature = "mpi")]
    use shapegrad::prelude::{ProcessGroup, ReduceOp};
}

mod shape {
    use shapegrad::shape::{
        ArrayShape, At, Axis, Big, Broadcast, Broadcasted, Const, Dim, Divides, Expands, Extent,
        Feeds, Flattens, HasAxis, HasGap, HasHeads, Inner, IsHead, IsScalar, Join, Lead, MatMul,
        Minus, One, Over, Per, Plus, Rank0, Rank1, Rank2, Rank3, Rank4, Rank5, Rank6, Rank7, Rank8,
        Repeats, SameShape, Scaled, Shape, Split, StaticAxis, StaticShape, Times, Unit, With,
        WithLast,
    };
}

mod tensor {
    use shapegrad::tensor::{
        Concat, Cpu, Device, Indexing, IntoTensor, IsTraced, Literal, Merge, Merged, NoneTape,
        OwnedTape, Stack, Tape, Tensor, Tensor0D, Tensor1D, Tensor2D, Tensor3D, Tensor4D,
        TensorOrNumber, trace, traced,
    };
}

mod train {
    use shapegrad::train::{Monitor, Summary};
}

mod transform {
    use shapegrad::transform::{
        Checkable, Checkpointed, Inputs, Like, Pullback, Tensors, checkpoint, custom_op,
        custom_op_traced, detect_anomaly, grad, gradcheck, hessian, jacobian, jvp, value_and_grad,
        value_and_grad_aux, vjp,
    };
}

mod value {
    use shapegrad::value::{LossOutput, Value, ValueKind, ValueShape};
}
