//! WAV files, the spectrogram, and `transcribe` on a small Whisper.

use crate::*;
use pretrained::sound::Sound;
use pretrained::spectrogram::log_mel;
use pretrained::whisper::Whisper;
use std::f64::consts::TAU;

const PCM: u16 = 1;
const FLOAT: u16 = 3;

/// A WAV file, with a chunk of odd length before its data, as recorders write.
fn wav(format: u16, bits: u16, channels: u16, rate: u32, data: &[u8]) -> Vec<u8> {
    let chunk = |id: &[u8; 4], body: &[u8]| {
        [id, &(body.len() as u32).to_le_bytes(), body, &[0][..body.len() % 2]].concat()
    };
    let frame = channels * bits / 8;
    let kind = [format, channels].map(u16::to_le_bytes).concat();
    let rates = [rate, rate * u32::from(frame)].map(u32::to_le_bytes).concat();
    let format = [kind, rates, [frame, bits].map(u16::to_le_bytes).concat()].concat();
    let chunks = [chunk(b"fmt ", &format), chunk(b"iXML", b"<a>"), chunk(b"data", data)];
    chunk(b"RIFF", &[b"WAVE", &chunks.concat()[..]].concat())
}

fn read(bytes: &[u8]) -> Outcome<(Sound, bool)> {
    let folder = Folder::new()?;
    fs::write(folder.path("a.wav"), bytes)?;
    Ok(Sound::read(folder.path("a.wav").as_ref())?)
}

/// Two tones that swell and fade.
fn tones(rate: usize) -> Sound {
    let sample = |time: f64| {
        (TAU * time / 2.0).sin().powi(2)
            * ((TAU * 440.0 * time).sin() + (TAU * 2500.0 * time).sin())
    };
    Sound {
        samples: (0..rate).map(|n| sample(n as f64 / rate as f64) as f32 / 2.0).collect(),
        rate,
    }
}

#[test]
fn each_kind_of_sample_gives_the_same_sound() -> Outcome {
    let expected = (Sound { samples: vec![0.5, -0.25, 0.0], rate: 44_100 }, true);
    let stereo = [0.75_f32, 0.25, -0.5, 0.0, 0.5, -0.5].map(f32::to_le_bytes).concat();
    for file in [
        wav(PCM, 8, 1, 44_100, &[192, 96, 128]),
        wav(PCM, 16, 1, 44_100, &[0, 64, 0, 224, 0, 0]),
        wav(PCM, 24, 1, 44_100, &[0, 0, 64, 0, 0, 224, 0, 0, 0]),
        wav(FLOAT, 32, 2, 44_100, &stereo),
    ] {
        assert_eq!(read(&file)?, expected);
    }
    Ok(())
}

#[test]
fn a_faulty_file_is_named_for_what_it_is() -> Outcome {
    let file = wav(PCM, 16, 1, 8000, &[1; 10_000]);
    let (sound, is_whole) = read(&file[..file.len() - 100])?;
    assert_eq!((sound.samples.len(), is_whole), (4950, false));

    assert_fails(read(b"ID3 and then an MP3"), "no WAV file");
    assert_fails(read(&wav(PCM, 16, 1, 8000, &[])), "no samples");
    assert_fails(read(&wav(PCM, 16, 1, 9, &[0, 0])), "9 samples a second");
    assert_fails(read(&wav(FLOAT, 32, 1, 8000, &f32::NAN.to_le_bytes())), "sample 0");
    Ok(())
}

#[test]
fn a_long_sound_is_cut_in_its_pauses() {
    let mut sound = Sound { samples: vec![0.5; 70_000], rate: 1000 };
    sound.samples[26_000..26_100].fill(0.0);
    let pieces = sound.pieces(30);
    let lens: Vec<_> = pieces.iter().map(|piece| piece.samples.len()).collect();
    assert_eq!(lens, [26_050, 29_950, 14_000]);
    assert_eq!(
        pieces.into_iter().flat_map(|piece| piece.samples).collect::<Vec<_>>(),
        sound.samples
    );
}

#[test]
fn the_spectrogram_is_the_same_at_any_rate() -> Outcome {
    let spectrogram = |rate| log_mel(&Cpu::default(), &tones(rate), 80);
    let expected = spectrogram(16_000)?;
    // 440 Hz is 6.6 of 45.2 mels, which is nearest the peak of the twelfth band.
    assert_eq!(expected.clone().select::<1>(50).argmax::<0>().item(), 11);
    for rate in [8000, 11_025, 44_100] {
        assert!(distance(&spectrogram(rate)?, &expected) < 0.01, "{rate}");
    }
    Ok(())
}

/// A folder with a small Whisper, whose `generation_config.json` has these two entries.
fn small_whisper(lang_to_id: Value, suppress_tokens: &[i64]) -> Outcome<Folder> {
    let (folder, words) = (Folder::new()?, ["end", "start", "plain", "en", "yes", "no"]);
    let config = json!({
        "vocab_size": words.len(), "num_mel_bins": 8, "d_model": 8, "max_source_positions": 1500,
        "encoder_layers": 1, "encoder_attention_heads": 1, "encoder_ffn_dim": 8,
        "decoder_layers": 2, "decoder_attention_heads": 2, "decoder_ffn_dim": 8,
        "max_target_positions": 6,
    });
    let model = Whisper::new(&Cpu::seeded(1), &serde_json::from_value(config.clone())?)?;
    Whisper::layout().save(&model, folder.path("model.safetensors"))?;
    folder.write("config.json", config)?;
    folder.write("tokenizer.json", tokenizer(&words))?;
    let tokens = json!({
        "eos_token_id": 0, "decoder_start_token_id": 1, "no_timestamps_token_id": 2,
        "lang_to_id": lang_to_id, "suppress_tokens": suppress_tokens,
    });
    folder.write("generation_config.json", tokens)?;
    Ok(folder)
}

fn transcribe(model: &Folder, samples: [f32; 2], options: &[&str]) -> Outcome<String> {
    let file = model.path("a.wav");
    fs::write(&file, wav(FLOAT, 32, 1, 16_000, &samples.map(f32::to_le_bytes).concat()))?;
    run(TRANSCRIBE, &[&["--model", model.root(), &file], options].concat())
}

#[test]
fn a_transcript_has_no_barred_token() -> Outcome {
    let model = small_whisper(json!({ "<|en|>": 3 }), &[0, 1, 2, 3, 5, -1, 99])?;
    // The prompt takes three of the six positions.
    assert_eq!(transcribe(&model, [-0.2, 0.5], &[])?, "yes yes yes\n");
    assert_fails(transcribe(&model, [-0.2, 0.5], &["--language", "xx"]), "[\"en\"]");

    let mute = small_whisper(json!({}), &[0, 1, 2, 3, 4, 5])?;
    assert_eq!(transcribe(&mute, [-0.2, 0.5], &[])?.trim(), "");
    Ok(())
}

#[test]
fn a_model_of_english_alone_takes_that_language() -> Outcome {
    let model = small_whisper(json!({}), &[0, 1, 2, 3, 4])?;
    assert_eq!(transcribe(&model, [-0.2, 0.5], &["--language", "en"])?, "no no no no\n");
    assert_fails(transcribe(&model, [-0.2, 0.5], &["--language", "de"]), "only `en`, not `de`");
    Ok(())
}

#[test]
fn samples_whose_power_overflows_give_no_text() -> Outcome {
    let model = small_whisper(json!({}), &[])?;
    assert_fails(transcribe(&model, [1e30, -1e30], &[]), "scores a token as NaN");
    Ok(())
}
