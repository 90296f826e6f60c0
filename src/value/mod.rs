//! The run-time front end: values whose kind, rank and shape are data.
