//! What a check reports.

/// How much a finding matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    /// No agent can do well until it is mended.
    Fault,
    /// Some agent may struggle, or a number may mislead.
    Warning,
    /// It is taken care of, and worth knowing.
    Note,
}

/// Something that a check found.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Finding {
    /// How much it matters.
    pub level: Level,
    /// Which check found it, such as `blow-up`.
    pub check: &'static str,
    /// What it is, and what to do about it.
    pub message: String,
}

impl Level {
    pub(super) fn of(self, check: &'static str, message: String) -> Finding {
        Finding { level: self, check, message }
    }
}
