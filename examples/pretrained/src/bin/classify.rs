//! Names what a picture shows, with a pretrained ResNet-18.

use pretrained::picture::Preparation;
use pretrained::repository::Repository;
use pretrained::resnet::{Head, IMAGENET_CLASSES, ResNet18};
use shapegrad::prelude::*;
use std::io::{self, Write};
use std::path::PathBuf;

/// Prints the five likeliest classes of an image, each after its probability.
#[derive(argh::FromArgs)]
struct Arguments {
    /// a folder or a Hugging Face id (default timm/resnet18.a1_in1k)
    #[argh(option, default = "String::from(\"timm/resnet18.a1_in1k\")")]
    model: String,
    /// a head from `finetune --save`, to use in place of ImageNet's
    #[argh(option)]
    head: Option<PathBuf>,
    /// a JPEG or PNG file
    #[argh(positional)]
    image: PathBuf,
}

fn main() -> Result<(), Error> {
    let arguments: Arguments = argh::from_env();
    let dev = Cpu::default();
    let files = Repository::open(&arguments.model)?;
    let image = Preparation::of(&files)?.read(&dev, &arguments.image)?.unsqueeze::<0>();
    let model = ResNet18::pretrained(&dev, &files)?;

    let (classes, logits) = match &arguments.head {
        None => (IMAGENET_CLASSES.into(), model.forward(image).realize()?),
        Some(path) => {
            let classes = SafetensorsReader::open(path)?.metadata().get("classes").cloned();
            let classes = classes.ok_or(format!("{} is not from `finetune`", path.display()))?;
            let sizes = (Const, classes.lines().count());
            let (head, _) = Safetensors::new().load_new(path, || Head::new(&dev, sizes))?;
            (classes, (model.backbone, head).forward(image))
        }
    };

    let classes: Vec<&str> = classes.lines().collect();
    let (probabilities, best) = logits.softmax::<1>().topk_shaped::<1>(classes.len().min(5));
    let line = |(probability, class)| format!("{probability:.4} {}\n", classes[class as usize]);
    let lines: String = probabilities.to_vec().into_iter().zip(best.to_vec()).map(line).collect();
    io::stdout().write_all(lines.as_bytes()).map_err(|error| error.to_string().into())
}
