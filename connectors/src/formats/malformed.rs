use std::fmt;

/// Why a message could not be decoded, or a row encoded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Malformed(Box<Details>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Details {
    /// Such as `.items[2].price`. It grows from the end, as the error leaves each value.
    path: String,
    problem: String,
}

impl Malformed {
    #[cold]
    pub(crate) fn new(problem: impl Into<String>) -> Self {
        Self(Box::new(Details { path: String::new(), problem: problem.into() }))
    }

    #[cold]
    pub(crate) fn in_field(mut self, name: &str) -> Self {
        self.0.path.insert_str(0, &format!(".{name}"));
        self
    }

    #[cold]
    pub(crate) fn in_element(mut self, index: usize) -> Self {
        self.0.path.insert_str(0, &format!("[{index}]"));
        self
    }
}

impl fmt::Display for Malformed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(path) = self.0.path.strip_prefix('.') {
            write!(f, "field `{path}`: ")?;
        }
        f.write_str(&self.0.problem)
    }
}

impl std::error::Error for Malformed {}
