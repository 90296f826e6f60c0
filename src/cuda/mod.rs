//! The NVIDIA GPU as a device, and captured training steps.
