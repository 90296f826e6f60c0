//! Losses. The class axis is the last, and a target never broadcasts.
