//! Fine-tuning a classifier with LoRA, as PEFT does it.

use crate::batcher::Batch;
use crate::classifier::Classifier;
use crate::repository::{Repository, at};
use serde_json::json;
use shapegrad::prelude::*;
use std::{fs, path::Path};

/// The layers that get adapters.
const ADAPTED: [&str; 2] = ["query", "value"];
/// The layers that are trained in full.
const HEAD: [&str; 2] = ["pooler", "classifier"];

/// A classifier whose encoder is frozen under adapters, with its optimizer.
pub struct Tuning {
    /// The model as it stands.
    pub model: Lora<Classifier>,
    config: LoraConfig,
    adam: AdamW,
}

impl Tuning {
    /// Adapts the queries and the values of each layer.
    pub fn new(dev: &Cpu, model: Classifier, config: LoraConfig, lr: f64) -> Result<Self, Error> {
        let is_in = |layers: [&str; 2], param: &ParamInfo| {
            param.path.split('.').any(|part| layers.contains(&part))
        };
        let mut model = Lora::new(dev, model, config, |param| is_in(ADAPTED, param))?;
        model.unfreeze(|param| is_in(HEAD, param))?;
        let adam = AdamW::new(&model, AdamWConfig { lr, ..Default::default() });
        Ok(Self { model, config, adam })
    }

    /// One update. It returns the loss before it.
    pub fn step(
        &mut self,
        (ids, mask): Batch,
        labels: &Tensor<(usize,), i64>,
    ) -> Result<f32, Error> {
        let loss = cross_entropy(self.model.try_forward_mut((ids.traced(), mask))?, labels);
        let value = loss.item();
        self.adam.update(&mut self.model, &loss.backward())?;
        Ok(value)
    }

    /// Fills `folder` with all that was trained, for PEFT to load over the `base` model.
    pub fn save_adapters(&self, base: &Repository, folder: &Path) -> Result<(), Error> {
        Safetensors::new()
            .only(|param| param.kind == Kind::Trainable)
            .prefix("base_model.model")
            .save(&self.model, folder.join("adapter_model.safetensors"))?;
        let config = json!({
            "peft_type": "LORA",
            "task_type": "SEQ_CLS",
            "base_model_name_or_path": base.name(),
            "r": self.config.rank,
            "lora_alpha": self.config.alpha,
            "target_modules": ADAPTED,
            "modules_to_save": HEAD,
        });
        let path = folder.join("adapter_config.json");
        fs::write(&path, format!("{config:#}\n")).map_err(at(&path))
    }
}
