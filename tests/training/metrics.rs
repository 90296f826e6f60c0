//! The metrics file: its numbers, and resuming from one that another program has saved.

use crate::common::{Outcome, assert_fails};
use shapegrad::prelude::*;
use std::fs;

/// The file and the plot after step 3 of a run that resumes from `text` at step 2.
fn resume(text: impl AsRef<[u8]>) -> Result<(String, String), Error> {
    let folder = tempfile::tempdir().unwrap();
    let (csv, svg) = (folder.path().join("metrics.csv"), folder.path().join("plot.svg"));
    fs::write(&csv, &text).unwrap();
    let monitor = Monitor::resumed(9, 2).metrics_file(&csv);
    let unchanged = |_: &Error| assert_eq!(fs::read(&csv).unwrap(), text.as_ref());
    let mut monitor = monitor.inspect_err(unchanged)?.plot_file(&svg)?;
    monitor.step([("loss", 0.125)])?;
    monitor.finish()?;
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
    Ok((fs::read_to_string(csv).unwrap(), fs::read_to_string(svg).unwrap()))
}

#[test]
fn the_file_has_the_number_that_was_given() -> Outcome {
    let file = tempfile::NamedTempFile::new()?;
    let mut monitor = Monitor::new(1).metrics_file(&file)?;
    monitor.step([("x", 34603008.0), ("x", 0.5f64.powi(20)), ("x", 1048576.125)])?;
    monitor.record([("x", 34603008.0f32), ("x", 0.1), ("x", f32::NAN), ("x", f32::INFINITY)])?;
    monitor.record([("x", 34603008u32), ("x", 16777217)])?;
    let text = fs::read_to_string(&file)?;
    let values: Vec<_> = text.lines().filter_map(|row| row.strip_prefix("1,\"x\",")).collect();
    assert_eq!(
        values.join(" "),
        "34603008.0 9.5367431640625e-7 1048576.125 34603008.0 0.1 NaN inf 34603008.0 16777217.0"
    );
    Ok(())
}

/// Version 0.1.0 wrote the fixture, which must never change.
#[test]
fn a_file_of_the_first_release_resumes() -> Outcome {
    let text = include_str!("metrics_version1.csv");
    let (csv, svg) = resume(text)?;
    let done = &text[..text.find("\n3,").unwrap()];
    assert_eq!(csv, format!("{done}\n3,\"loss\",0.125\n"));
    for title in ["loss", "=top, &quot;5&quot;", "größe", "norm (2 not finite, and left out)"] {
        assert!(svg.contains(&format!("\n{title}\n")), "{title}");
    }
    Ok(())
}

#[test]
fn a_file_that_was_sorted_or_saved_again_keeps_every_row_that_is_done() -> Outcome {
    let (_, plot) = resume("step,metric,value\n1,acc,0.1\n1,loss,0.5\n2,acc,0.2\n2,loss,0.25\n")?;
    // `LATER` stands for a row of a step that was lost.
    for (text, later, next) in [
        (
            "step,metric,value\n1,acc,0.1\n2,acc,0.2\nLATER1,loss,0.5\n2,loss,0.25\nLATER",
            "3,acc,0.3\n",
            "3,\"loss\",0.125\n",
        ),
        (
            "step,metric,value\r\nLATER2,acc,0.2\r\n2,loss,0.25\r\n,,\r\n1,acc,.1\r\n1,loss,5E-1\r\n",
            "3,loss,0.2\r\n",
            "3,\"loss\",0.125\n",
        ),
        (
            "\"step\",\"metric\",\"value\"\n\"1\",\"acc\",\"0.1\"\n\"1\",\"loss\",\"0.5\"\n\
             \"2\",\"acc\",\"0.2\"\n\"2\",\"loss\",\"0.25\"\nLATER",
            "\"3\",\"loss\",\"0.2\"\n",
            "3,\"loss\",0.125\n",
        ),
        (
            ",Metric,Step,Value\n0,acc,1.0,0.1\n1,loss,1.0,0.5\n2,acc,2.0,0.2\n3,loss,2.0,0.25\nLATER",
            "4,loss,3.0,\n",
            ",\"loss\",3,0.125\n",
        ),
        (
            "step; metric; value\n1; acc; 0.1\n1; \"loss\"; 0.5\nLATER2; acc; 0.2\n2; loss; 0.25\n",
            "3; loss; 0.2\n",
            "3;\"loss\";0.125\n",
        ),
    ] {
        let (csv, svg) = resume(text.replace("LATER", later))?;
        assert_eq!(csv, text.replace("LATER", "") + next);
        assert!(svg == plot, "another plot for {text}");
    }

    let (csv, svg) = resume("step,metric,value\n1,loss,\n2,\"loss\",")?;
    assert_eq!(csv, "step,metric,value\n1,loss,\n3,\"loss\",0.125\n");
    assert!(svg.contains("1 not finite"));
    let (csv, _) = resume("step;metric;value\n2;\"loss\";")?;
    assert_eq!(csv, "step;metric;value\n3;\"loss\";0.125\n");
    Ok(())
}

#[test]
fn a_file_that_cannot_be_read_is_refused_by_its_line_and_left_whole() {
    let refuse = |rows: &[u8], words| {
        assert_fails(words, resume([b"step,metric,value\r\n3,loss,1\r\n\r\n", rows].concat()));
    };
    refuse(b"1,loss,0,5\r\n", &["metrics.csv: line 4", "4 fields"]);
    refuse(b"1,loss,\"0,5\"\r\n", &["line 4", "\"0,5\""]);
    refuse(b"1.5,loss,1\r\n", &["line 4", "\"1.5\""]);
    refuse(b"1,gr\xf6\xdfe,1\r\n", &["line 4", "UTF-8"]);
    refuse(b"3,\"loss,1\r\n1,acc,1\r\n", &["line 4", "quote"]);
    assert_fails(&["line 2", "\"0,5\""], resume("step;metric;value\n1;loss;0,5\n"));
    let utf16 = "\u{feff}step,metric,value\n".encode_utf16().flat_map(u16::to_le_bytes);
    assert_fails(&["line 1", "UTF-8"], resume(Vec::from_iter(utf16)));
}
