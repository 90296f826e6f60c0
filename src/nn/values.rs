//! The layers on run-time values.
