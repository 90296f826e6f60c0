//! Reading images, `classify` and `finetune`.

use crate::*;
use image::{GrayImage, Luma, Rgb, RgbImage};
use pretrained::picture::{Picture, Preparation};
use pretrained::{repository::Repository, resnet::ResNet18};

/// The image in `path`, as a model with this `pretrained_cfg` sees it.
pub fn prepared(settings: &Value, path: &str) -> Outcome<Picture> {
    let folder = Folder::new()?;
    folder.write("config.json", json!({ "pretrained_cfg": settings }))?;
    Ok(Preparation::of(&Repository::open(folder.root())?)?.read(&Cpu::default(), path.as_ref())?)
}

#[test]
fn a_png_is_turned_upright() -> Outcome {
    let read = |name| prepared(&json!({}), &fixture(name));
    assert_eq!(distance(&read("exif6.png")?, &read("upright.png")?), 0.0);
    Ok(())
}

#[test]
fn an_image_that_is_cut_short_is_refused() -> Outcome {
    let read = |path: &str| prepared(&json!({}), path);
    assert_fails(read(&fixture("cut.jpg")), "cut.jpg: the image is cut short");

    let folder = Folder::new()?;
    let grey = GrayImage::from_fn(64, 64, |x, y| Luma([(x * y / 16) as u8]));
    let [png, jpeg] = ["grey.png", "grey.jpg"].map(|name| folder.path(name));
    grey.save(&png)?;
    grey.save(&jpeg)?;
    assert!(distance(&read(&png)?, &read(&jpeg)?) < 0.2);
    for path in [png, jpeg] {
        let whole = fs::read(&path)?;
        for tenths in 0..10 {
            fs::write(&path, &whole[..whole.len() * tenths / 10])?;
            assert_fails(read(&path), &path);
        }
    }
    Ok(())
}

#[test]
fn the_models_own_preparation_is_obeyed() -> Outcome {
    let folder = Folder::new()?;
    let path = folder.path("steps.png");
    RgbImage::from_fn(8, 4, |x, _| Rgb([[0, 10, 30, 30, 90, 90, 200, 250][x as usize]; 3]))
        .save(&path)?;
    // With this deviation a value is a level of brightness, less the mean's.
    let top_row = |changes: Value| -> Outcome<Vec<f32>> {
        let mut settings = json!({
            "input_size": [3, 4, 4], "crop_pct": 1, "interpolation": "nearest",
            "mean": [0, 0, 0], "std": vec![1.0 / 255.0; 3],
        });
        for (key, value) in changes.as_object().into_iter().flatten() {
            settings[key] = value.clone();
        }
        Ok(prepared(&settings, &path)?.round().to_vec()[..4].to_vec())
    };
    assert_eq!(top_row(json!({}))?, [30.0, 30.0, 90.0, 90.0]);
    assert_eq!(top_row(json!({ "mean": [0.2, 0, 0] }))?, [-21.0, -21.0, 39.0, 39.0]);
    assert_eq!(top_row(json!({ "crop_mode": "squash" }))?, [10.0, 30.0, 90.0, 250.0]);
    assert_eq!(top_row(json!({ "crop_mode": "border" }))?, [0.0; 4]);
    let zoomed = json!({ "crop_pct": 0.5, "interpolation": "bilinear" });
    assert_eq!(top_row(zoomed)?, [30.0, 45.0, 75.0, 90.0]);

    assert_fails(top_row(json!({ "interpolation": "hamming" })), "hamming");
    assert_fails(top_row(json!({ "crop_pct": 0 })), "crop_pct = 0");
    assert_fails(top_row(json!({ "input_size": [1, 4, 4] })), "3 channels");
    Ok(())
}

#[test]
fn a_new_head_learns_and_classifies() -> Outcome {
    let folder = Folder::new()?;
    let root = folder.root();
    let model: ResNet18 = Cpu::default().build();
    ResNet18::layout().save(&model, format!("{root}/model.safetensors"))?;
    for (class, channel) in [("red", 0), ("blue", 2)] {
        fs::create_dir_all(format!("{root}/data/{class}"))?;
        fs::write(format!("{root}/data/{class}/._0.png"), "what macOS leaves behind")?;
        for (n, name) in ["0.png", "1.JPG"].into_iter().enumerate() {
            let colour = std::array::from_fn(|c| if c == channel { 250 - 9 * n as u8 } else { 0 });
            RgbImage::from_pixel(3, 90, Rgb(colour)).save(format!("{root}/data/{class}/{name}"))?;
        }
    }
    let (data, head) = (format!("{root}/data"), format!("{root}/head.safetensors"));
    for bad in [format!("{root}/missing/head"), format!("{root}/missing/"), data.clone()] {
        let error = run(FINETUNE, &["--model", root, "--save", &bad, &data]).unwrap_err();
        assert!(error.to_string().contains(&format!("--save {bad}")), "{error}");
    }
    let report = run(FINETUNE, &["--model", root, "--save", &head, &data])?;
    assert!(report.ends_with("test accuracy 1.0000\n"), "{report}");

    let image = format!("{data}/red/0.png");
    let classes = run(CLASSIFY, &["--model", root, "--head", &head, &image])?;
    assert!(classes.lines().next().is_some_and(|line| line.ends_with(" red")), "{classes}");
    assert_eq!(run(CLASSIFY, &["--model", root, &image])?.lines().count(), 5);
    Ok(())
}
