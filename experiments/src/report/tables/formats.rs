//! A table, and its forms for the terminal, Markdown, CSV and LaTeX. Text stays text in each.

use comfy_table::CellAlignment;
use odegym_plot::spreadsheet::{csv_bytes, spreadsheet_text};

const FIT_TO_LINE: &str = r"\noindent\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}";
const LONGEST_HEADING: usize = 12;

/// What a table shows in one place.
#[derive(Clone, Debug, Default)]
pub struct Cell {
    pub text: String,
    /// For a number: its value and the ends of its interval, in full. Those that it lacks are NaN.
    pub numbers: Option<[f64; 3]>,
}

impl<Text: Into<String>> From<Text> for Cell {
    fn from(text: Text) -> Self {
        Self { text: text.into(), numbers: None }
    }
}

#[derive(Clone, Debug)]
pub struct Table {
    /// The name of its files.
    pub name: String,
    pub caption: String,
    /// Whether it is printed in the terminal, and leads the page.
    pub is_headline: bool,
    pub header: Vec<String>,
    pub rows: Vec<Vec<Cell>>,
    pub notes: Vec<String>,
}

impl Table {
    /// A table of `rows`, without the columns that are empty in all of them.
    pub fn new(name: &str, caption: &str, header: &[&str], rows: Vec<Vec<Cell>>, notes: Vec<String>) -> Self {
        let used: Vec<usize> =
            (0..header.len()).filter(|&column| rows.iter().any(|row| !row[column].text.is_empty())).collect();
        let rows = rows.into_iter().map(|row| used.iter().map(|&column| row[column].clone()).collect()).collect();
        let header = used.iter().map(|&column| header[column].into()).collect();
        Self { name: name.into(), caption: caption.into(), is_headline: false, header, rows, notes }
    }

    pub fn headline(self) -> Self {
        Self { is_headline: true, ..self }
    }

    /// Which columns hold numbers.
    pub fn numeric_columns(&self) -> Vec<bool> {
        (0..self.header.len()).map(|column| self.rows.iter().any(|row| row[column].numbers.is_some())).collect()
    }

    pub fn to_terminal(&self) -> String {
        let mut table = comfy_table::Table::new();
        table.load_preset(comfy_table::presets::NOTHING).set_style(comfy_table::TableComponent::HeaderLines, '─');
        table.set_header(&self.header).add_rows(self.rows.iter().map(|row| row.iter().map(|cell| &cell.text)));
        for (column, numeric) in table.column_iter_mut().zip(self.numeric_columns()) {
            column.set_cell_alignment(if numeric { CellAlignment::Right } else { CellAlignment::Left });
            column.set_padding((0, 1));
        }
        format!(
            "{}\n\n{}\n\n{}",
            self.caption,
            table.trim_fmt(),
            self.notes.iter().map(|note| format!("{note}\n")).collect::<String>()
        )
    }

    pub fn to_markdown(&self) -> String {
        let escape = |text: &str| {
            let special = |c: char| "\\`*_[]<>|&~$#!".contains(c);
            text.chars()
                .flat_map(|c| special(c).then_some('\\').into_iter().chain([if c.is_control() { ' ' } else { c }]))
                .collect::<String>()
        };
        let line = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
        let rule =
            self.numeric_columns().into_iter().map(|numeric| if numeric { "---:" } else { "---" }.into()).collect();
        let cell = |cell: &Cell| if cell.numbers.is_some() { cell.text.clone() } else { escape(&cell.text) };
        let rows: String = self.rows.iter().map(|row| line(row.iter().map(cell).collect())).collect();
        let notes: String = self.notes.iter().map(|note| format!("\n{}\n", escape(note))).collect();
        format!(
            "{}\n\n{}{}{rows}{notes}",
            escape(&self.caption),
            line(self.header.iter().map(|name| escape(name)).collect()),
            line(rule)
        )
    }

    /// Numbers are in full, and a column with intervals becomes three.
    pub fn to_csv(&self) -> Vec<u8> {
        let has_interval =
            |column: usize| self.rows.iter().any(|row| row[column].numbers.is_some_and(|[_, low, _]| !low.is_nan()));
        let widths: Vec<usize> =
            (0..self.header.len()).map(|column| if has_interval(column) { 3 } else { 1 }).collect();
        let header = self.header.iter().zip(&widths).flat_map(|(name, &width)| {
            ["", " low", " high"].into_iter().take(width).map(move |end| spreadsheet_text(&format!("{name}{end}")))
        });
        let fields = |(cell, &width): (&Cell, &usize)| {
            let number = |value: f64| if value.is_finite() { format!("{value:?}") } else { String::new() };
            cell.numbers
                .map_or([spreadsheet_text(&cell.text), String::new(), String::new()], |numbers| numbers.map(number))
                .into_iter()
                .take(width)
        };
        csv_bytes(
            std::iter::once(header.collect::<Vec<_>>())
                .chain(self.rows.iter().map(|row| row.iter().zip(&widths).flat_map(fields).collect())),
        )
    }

    /// A `tabular` for `\input`, which needs the packages `booktabs` and `graphicx`. It shrinks if it is wider than
    /// the line. The caption and the notes are comments above it.
    pub fn to_latex(&self) -> String {
        let comments: String =
            std::iter::once(&self.caption).chain(&self.notes).map(|note| format!("% {}\n", latex_text(note))).collect();
        let columns: String =
            self.numeric_columns().into_iter().map(|numeric| if numeric { 'r' } else { 'l' }).collect();
        // Braces keep a leading `[` or `*` from being read as part of the line break before it.
        let line = |cells: Vec<String>| format!("{{}}{} \\\\\n", cells.join(" & "));
        let cell =
            |cell: &Cell| if cell.numbers.is_some() { latex_numbers(&cell.text) } else { latex_text(&cell.text) };
        // Each problem is named once, and its rows stand together.
        let of_problem = |rows: &[Vec<Cell>]| -> String {
            let shown = |index: usize, (column, own)| if index > 0 && column == 0 { String::new() } else { cell(own) };
            rows.iter()
                .enumerate()
                .map(|(index, row)| line(row.iter().enumerate().map(|own| shown(index, own)).collect()))
                .collect()
        };
        let by_problem = self.header[0] == "problem";
        let blocks: Vec<String> =
            self.rows.chunk_by(|a, b| by_problem && a[0].text == b[0].text).map(of_problem).collect();
        let rows = blocks.join(if by_problem && blocks.len() < self.rows.len() { "\\addlinespace\n" } else { "" });
        let header =
            line(self.header.iter().zip(columns.chars()).map(|(name, side)| latex_heading(name, side)).collect());
        format!(
            "{comments}{FIT_TO_LINE}{{\\setlength{{\\tabcolsep}}{{4pt}}%\n\
             \\begin{{tabular}}{{{columns}}}\n\\toprule\n{header}\\midrule\n{rows}\\bottomrule\n\\end{{tabular}}}}\n"
        )
    }
}

/// A long heading takes two lines, as even as can be, or it would set the width of its column.
fn latex_heading(text: &str, side: char) -> String {
    // Breaking only before a word or a unit keeps most formulas whole.
    let may_break =
        |at: &usize| text.len() > LONGEST_HEADING && text[at + 1..].starts_with(|c: char| c.is_lowercase() || c == '(');
    let spaces = text.match_indices(' ').map(|(at, _)| at).filter(may_break);
    spaces.min_by_key(|at| at.abs_diff(text.len() / 2)).map_or_else(
        || latex_text(text),
        |at| {
            let (upper, lower) = (latex_text(&text[..at]), latex_text(&text[at + 1..]));
            format!("\\begin{{tabular}}[b]{{@{{}}{side}@{{}}}}{upper}\\\\{{}}{lower}\\end{{tabular}}")
        },
    )
}

fn latex_text(text: &str) -> String {
    const GREEK: &str = "αalpha βbeta γgamma δdelta εvarepsilon ζzeta ηeta θtheta ιiota κkappa λlambda μmu νnu ξxi πpi ρrho σsigma \
        τtau υupsilon φphi χchi ψpsi ωomega ΓGamma ΔDelta ΘTheta ΛLambda ΞXi ΠPi ΣSigma ΦPhi ΨPsi ΩOmega ∞infty ≤leq ≥geq";
    let escape = |c: char| match c {
        '&' | '%' | '$' | '#' | '{' | '}' | '_' => format!("\\{c}"),
        '~' => "\\textasciitilde{}".into(),
        '^' => "\\textasciicircum{}".into(),
        '\\' => "\\textbackslash{}".into(),
        '<' | '>' | '|' => format!("${c}$"),
        '–' => "--".into(),
        '−' => "$-$".into(),
        _ if c.is_control() => " ".into(),
        _ if c.is_ascii() => c.into(),
        _ => GREEK.split(' ').find_map(|entry| entry.strip_prefix(c)).map_or(c.into(), |name| format!("$\\{name}$")),
    };
    text.chars().map(escape).collect()
}

/// Sets each number of a cell in mathematics, for its minus sign and its power of ten.
fn latex_numbers(text: &str) -> String {
    let piece = |piece: &str| {
        let word = piece.trim_end_matches([' ', ',', '[', ']']);
        let set = match (word.parse::<f64>(), word.split_once('e')) {
            (Ok(_), Some((mantissa, exponent))) => format!("${mantissa} \\times 10^{{{exponent}}}$"),
            (Ok(_), None) => format!("${word}$"),
            (Err(_), _) => latex_text(word),
        };
        set + &piece[word.len()..]
    };
    text.split_inclusive([' ', ',', '[', ']']).map(piece).collect()
}
