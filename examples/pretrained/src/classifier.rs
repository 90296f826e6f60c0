//! BERT with a head that sorts texts into classes: transformers' `BertForSequenceClassification`.

use crate::bert::{Bert, Config, Ids};
use crate::repository::{Repository, at};
use serde_json::{Map, Value, json};
use shapegrad::prelude::*;
use std::{fs, path::Path};

/// From ids and their mask to `[batch, classes]` logits.
#[derive(Clone, Params)]
pub struct Classifier {
    bert: Bert,
    #[shapegrad(rename = "bert.pooler.dense")]
    pooler: Dense<usize, usize>,
    dropout: Dropout,
    classifier: Dense<usize, usize>,
    /// The name of each logit.
    #[shapegrad(skip)]
    pub classes: Vec<String>,
}

impl Classifier {
    /// The encoder in `files` under a new head. The pooler is new too if the files have none.
    pub fn with_new_head(
        dev: &Cpu,
        files: &Repository,
        classes: Vec<String>,
    ) -> Result<Self, Error> {
        let config = Config::of(files)?;
        let width = config.hidden_size;
        let pooler =
            Bert::layout(files)?.rename(|path| format!("pooler.dense.{path}")).strict(false);
        Ok(Self {
            bert: Bert::pretrained(dev, files)?,
            pooler: pooler.load_new(files.weights()?, || Dense::new(dev, (width, width)))?.0,
            dropout: Dropout::new(
                dev,
                config.classifier_dropout.unwrap_or(config.hidden_dropout_prob),
            )?,
            classifier: Dense::new(dev, (width, classes.len()))?,
            classes,
        })
    }

    /// A model whose head is trained already.
    pub fn pretrained(dev: &Cpu, files: &Repository) -> Result<Self, Error> {
        let config: Value = files.config()?;
        if config["architectures"][0] != "BertForSequenceClassification" {
            Err(format!(
                "`{}` has no head that classifies texts; train one with `lora`",
                files.name()
            ))?;
        }
        let class = |n: usize| Some(config["id2label"][n.to_string()].as_str()?.to_string());
        let mut classes: Vec<String> = (0..).map_while(class).collect();
        if classes.is_empty() {
            classes = vec!["LABEL_0".into(), "LABEL_1".into()]; // transformers leaves these out
        }
        let mut model = Self::with_new_head(dev, files, classes)?;
        Safetensors::new().prefix("classifier").load(&mut model.classifier, files.weights()?)?;
        Ok(model)
    }

    /// Fills `folder` for transformers and for [`pretrained`](Self::pretrained), with the settings
    /// and the tokenizer of the `base` model.
    pub fn save_pretrained(&self, base: &Repository, folder: &Path) -> Result<(), Error> {
        let write = |file: &str, bytes: Vec<u8>| {
            let path = folder.join(file);
            fs::write(&path, bytes).map_err(at(&path))
        };
        self.save(folder.join("model.safetensors"))?;

        let numbered = || self.classes.iter().enumerate();
        let mut config: Map<String, Value> = base.config()?;
        config.retain(|key, _| !key.ends_with("num_labels") && !key.ends_with("dtype"));
        config.extend([
            ("architectures".into(), json!(["BertForSequenceClassification"])),
            ("problem_type".into(), json!("single_label_classification")),
            (
                "id2label".into(),
                numbered().map(|(n, class)| (n.to_string(), json!(class))).collect(),
            ),
            ("label2id".into(), numbered().map(|(n, class)| (class.clone(), json!(n))).collect()),
        ]);
        write("config.json", format!("{:#}\n", Value::from(config)).into())?;

        for file in TOKENIZER_FILES {
            if let Some(path) = base.find(file)? {
                write(file, fs::read(&path).map_err(at(&path))?)?;
            }
        }
        Ok(())
    }
}

/// What a saved model takes over from its base.
pub const TOKENIZER_FILES: [&str; 3] =
    ["tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"];

impl<T: Tape> Module<(Ids<T>, Ids)> for Classifier {
    type Output = Tensor<(usize, usize), f32, Cpu, T>;

    fn try_forward(&self, batch: (Ids<T>, Ids)) -> Result<Self::Output, Error> {
        let first_token = self.bert.try_forward(batch)?.select::<1>(0);
        (&self.pooler, Tanh, &self.dropout, &self.classifier).try_forward(first_token)
    }
}
