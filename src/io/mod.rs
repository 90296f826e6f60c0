//! Saving and loading.
