//! What a training loop needs around the step: progress, metrics and plots.
