//! The metrics file, the plot and the summary.

use crate::common::{Outcome, assert_fails};
use shapegrad::prelude::*;
use std::fs;

#[test]
fn names_stay_text_in_both_files() -> Outcome {
    let folder = tempfile::tempdir()?;
    let (csv, svg) = (folder.path().join("metrics.csv"), folder.path().join("plot.svg"));
    let names = ["=1+1", " @x", "'y", "a,\"b\"", "<i>&é", "two\nlines\u{1b}\u{ffff}"];
    let mut monitor = Monitor::new(2).metrics_file(&csv)?;
    monitor.step(names.map(|name| (name, 0.1f32)))?;
    let expected = r#"step,metric,value
1,"'=1+1",0.1
1,"' @x",0.1
1,"''y",0.1
1,"a,""b""",0.1
1,"<i>&é",0.1
1,"two\nlines\u{1b}\u{ffff}",0.1
"#;
    assert_eq!(fs::read_to_string(&csv)?, expected);

    // Read back, each name is the curve that it was.
    let mut monitor = Monitor::resumed(2, 1).metrics_file(&csv)?.plot_file(&svg)?;
    monitor.step(names.map(|name| (name, 0.2)))?;
    monitor.finish()?;
    let picture = fs::read_to_string(&svg)?;
    assert_eq!(picture.lines().filter(|line| *line == "step").count(), names.len());
    assert!(picture.contains("&lt;i&gt;&amp;é") && picture.contains("\n=1+1\n"));
    assert!(!picture.contains("<i>") && !picture.contains(['\u{1b}', '\u{ffff}']));
    Ok(())
}

#[test]
fn a_resumed_run_keeps_the_rows_that_are_done() -> Outcome {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("metrics.csv");
    let resume = |text: &str| -> Result<String, Error> {
        fs::write(&path, text).unwrap();
        Monitor::resumed(9, 2).metrics_file(&path)?.step([("loss", 0.1)])?;
        Ok(fs::read_to_string(&path).unwrap())
    };
    let (done, next) = ("step,metric,value\n1,\"loss\",NaN\n2,\"loss\",1e-9\n", "3,\"loss\",0.1\n");
    for rest in ["", "3,\"loss\",7.0\n4,\"loss\",8.0\n", "3,\"lo", "3,\"loss\",7"] {
        assert_eq!(resume(&format!("{done}{rest}"))?, format!("{done}{next}"));
    }
    let resaved = "\u{feff}step,metric,value\r\n1,loss,0.5\r\n\r\n2,loss,1E-09\r\n";
    assert_eq!(resume(resaved)?, format!("{resaved}{next}"));
    assert_eq!(resume(done.trim_end())?, format!("{done}{next}"));
    assert_eq!(resume("")?, format!("step,metric,value\n{next}"));

    for (other, line) in [("shopping list", "line 1"), ("step,metric,value\noops\n", "line 2")] {
        assert_fails(&[line], resume(other));
        assert_eq!(fs::read_to_string(&path)?, other);
    }
    let nowhere = folder.path().join("missing/file");
    assert_fails(&["missing/file"], Monitor::new(1).metrics_file(&nowhere));
    assert_fails(&["missing/file"], Monitor::new(1).plot_file(&nowhere));
    Ok(())
}

#[test]
fn any_values_can_be_plotted_and_a_long_run_stays_small() -> Outcome {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("plot.svg");
    let plot = |values: &[f64]| {
        let mut monitor = Monitor::new(values.len()).plot_file(&path).unwrap();
        values.iter().for_each(|&value| monitor.step([("loss", value)]).unwrap());
        monitor.finish().unwrap();
        fs::read_to_string(&path).unwrap()
    };
    let odd = [0.0, 1.0, 1.0 + 1e-15, -1.0, 1e-300, 1e-30, 1e30, f64::MAX, f64::MIN];
    for (a, b) in odd.iter().flat_map(|&a| odd.map(|b| (a, b))) {
        assert_eq!(plot(&[a, b]).matches("<circle").count(), 2, "{a} and {b}");
    }
    assert!(plot(&[]).ends_with("</svg>\n"));
    assert!(plot(&[f64::NAN, f64::INFINITY]).contains("2 not finite"));
    let long = plot(&(1..100_000).map(|step| 1.0 / f64::from(step)).collect::<Vec<_>>());
    assert!(long.contains("means of 128 values") && long.len() < 30_000);
    Ok(())
}

#[cfg(target_os = "linux")]
#[test]
fn a_run_outlives_its_standard_output() -> Outcome {
    use crate::common::child::{child_path, only};
    use std::io::{BufRead, BufReader, Read};
    use std::process::Stdio;
    if child_path().is_some() {
        println!("ready");
        std::io::stdin().read_to_end(&mut Vec::new())?;
        Monitor::new(1).println("unread");
        // The test harness could not print its own result.
        std::process::exit(7);
    }
    let mut command = only(std::thread::current().name().unwrap(), None);
    command.env(crate::common::child::CHILD, "").stdin(Stdio::piped());
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map_while(Result::ok);
    assert!(lines.any(|line| line.ends_with("ready")));
    drop(lines);
    let output = child.wait_with_output()?;
    assert_eq!((output.status.code(), &*String::from_utf8_lossy(&output.stderr)), (Some(7), ""));
    Ok(())
}

#[test]
fn a_summary_counts_each_kind_and_a_tie_once() {
    let dev = Cpu::default();
    let weight: Tensor<Rank2<1000, 1001>, f16> = dev.zeros();
    let model =
        (weight.clone(), weight.tied(), Frozen::new(dev.tensor(1f64)), dev.tensor([1u8; 3]));
    let table = "\
tensor  shape         type      count  kind
0       [1000, 1001]  f16   1,001,000  trainable
1       [1000, 1001]  f16   1,001,000  same as 0
2       []            f64           1  frozen
3       [3]           u8            3  buffer
1,001,000 trainable, 1 frozen, 3 in buffers; 2,002,011 bytes";
    assert_eq!(Summary::of(&model).to_string(), table);
}
