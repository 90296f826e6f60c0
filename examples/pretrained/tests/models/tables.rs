//! Reading labelled texts.

use crate::*;
use pretrained::table::{self, Example};

fn read(bytes: impl AsRef<[u8]>) -> Outcome<Vec<Example>> {
    let folder = Folder::new()?;
    fs::write(folder.path("data.csv"), bytes)?;
    Ok(table::read(folder.path("data.csv").as_ref(), "text", "label")?)
}

#[test]
fn a_table_is_read_as_spreadsheets_save_it() -> Outcome {
    let right = [("Crème, \"fresh\"; cold", "food"), ("Rain\nand wind", "weather")]
        .map(|(text, label)| Example { text: text.into(), label: label.into() });
    let plain = "text,label\n\"Crème, \"\"fresh\"\"; cold\",food\n\"Rain\nand wind\",weather\n";
    let with = |delimiter: &str| {
        plain.replace("t,", &format!("t{delimiter}")).replace("\",", &format!("\"{delimiter}"))
    };
    for form in [
        plain.into(),
        plain.trim_end().into(),
        format!("\u{feff}{}", plain.replace('\n', "\r\n")),
        format!("{plain},\n\n , \n"),
        format!("sep=;\n{};\n", with(";")),
        format!("Topics, by week\n\n{}", plain.replace("text,label", " Text ,LABEL,")),
        "id;label;text\n1;food ;\"Crème, \"\"fresh\"\"; cold\"\n2;weather;\"Rain\nand wind\""
            .into(),
    ] {
        assert_eq!(read(&form)?, right, "{form:?}");
    }
    let unicode_text = format!("\u{feff}{}", with("\t"));
    assert_eq!(
        read(unicode_text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>())?,
        right
    );
    Ok(())
}

#[test]
fn a_fault_in_a_table_is_named() {
    let missing = r#"data.csv: there is no column `label`; the first row has ["text", "topic"]"#;
    assert_fails(read("text;topic\na, b;c\n"), missing);
    assert_fails(read("review,label\n"), "no column `text`");
    assert_fails(read("\n"), "empty");
    assert_fails(read("text,label\r\na,b\r\n\r\nc,\r\n"), "line 4 has nothing under `label`");
    assert_fails(read("text,label\nwet, cold,weather\n"), "line 2 has more cells");
    assert_fails(read("label,text\na,\"b\nc,d\n"), "line 2 opens a quote");
    assert_fails(read(b"text,label\nCr\xe8me,food\n"), "save it as UTF-8");
}
