//! From texts to the padded batches that BERT takes.

use crate::bert::{Config, Ids};
use crate::repository::Repository;
use serde_json::Value;
use shapegrad::prelude::*;
use std::io::{self, Write};
use std::sync::Once;
use tokenizers::{PaddingParams, Tokenizer, TruncationParams};

/// Ids, and a mask that is 1 for a token and 0 for padding.
pub type Batch = (Ids, Ids);

/// A tokenizer that pads a batch to its longest text, and cuts a text that the model cannot take.
pub struct Batcher {
    tokenizer: Tokenizer,
    limit: usize,
    warning: Once,
}

impl Batcher {
    /// The one for the model in `files`. A sentence model may set a lower limit than its positions do.
    pub fn of(files: &Repository) -> Result<Self, Error> {
        let positions = Config::of(files)?.max_position_embeddings;
        let sentences: Value =
            files.vital_settings("sentence_bert_config.json")?.unwrap_or_default();
        let wanted = sentences["max_seq_length"].as_u64().map_or(positions, |limit| limit as usize);
        let limit = wanted.min(positions);
        if limit < 3 {
            Err(format!("the model takes {limit} tokens, which leaves no room for a text"))?;
        }

        let mut tokenizer = files.tokenizer()?;
        let truncation = TruncationParams { max_length: limit, ..Default::default() };
        tokenizer.with_padding(Some(PaddingParams::default()));
        tokenizer.with_truncation(Some(truncation)).map_err(|error| error.to_string())?;
        Ok(Self { tokenizer, limit, warning: Once::new() })
    }

    /// A row for each text. The first one that is cut gets a note on standard error.
    pub fn batch(&self, dev: &Cpu, texts: &[impl AsRef<str>]) -> Result<Batch, Error> {
        let texts: Vec<&str> = texts.iter().map(AsRef::as_ref).collect();
        let rows = self.tokenizer.encode_batch(texts, true).map_err(|error| error.to_string())?;
        if rows.iter().any(|row| !row.get_overflowing().is_empty()) {
            let note = format!("long texts are cut to the model's {} tokens", self.limit);
            self.warning.call_once(|| drop(writeln!(io::stderr(), "{note}")));
        }
        let shape = (rows.len(), rows.first().map_or(0, |row| row.len()));
        let ids = rows.iter().flat_map(|row| row.get_ids()).map(|&id| id.into());
        let mask = rows.iter().flat_map(|row| row.get_attention_mask()).map(|&bit| bit.into());
        Ok((
            dev.tensor_from_vec(ids.collect(), shape)?,
            dev.tensor_from_vec(mask.collect(), shape)?,
        ))
    }
}
