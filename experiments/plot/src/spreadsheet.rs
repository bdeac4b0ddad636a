//! CSV files that a spreadsheet opens as data.

/// Text for a CSV cell. An apostrophe stops a spreadsheet from taking it for a formula.
pub fn spreadsheet_text(text: &str) -> String {
    if text.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{text}") } else { text.into() }
}

/// Rows of equal length as a CSV file.
pub fn csv_bytes(rows: impl IntoIterator<Item = impl IntoIterator<Item = String>>) -> Vec<u8> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    rows.into_iter().for_each(|row| writer.write_record(row).expect("the rows are of equal length"));
    writer.into_inner().expect("memory can be written")
}
