//! The conditions that a query offers to a table, so that fewer rows travel.

/// As in SQL, NULL meets no comparison. There is no `NOT`, so it is safe to take any part of a predicate for true.
///
/// Text compares by its bytes. A float literal is never NaN or zero, and a NaN in the table is above every number.
#[derive(Clone, Debug, PartialEq)]
pub enum Predicate {
    /// `column` is an index in the table's schema, and `value` has that column's type.
    Compare {
        column: usize,
        comparison: Comparison,
        value: Literal,
    },
    /// `values` is not empty.
    In {
        column: usize,
        values: Vec<Literal>,
    },
    IsNull(usize),
    IsNotNull(usize),
    And(Box<Predicate>, Box<Predicate>),
    Or(Box<Predicate>, Box<Predicate>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

impl Comparison {
    pub fn sql(self) -> &'static str {
        match self {
            Self::Equal => "=",
            Self::NotEqual => "<>",
            Self::Less => "<",
            Self::LessOrEqual => "<=",
            Self::Greater => ">",
            Self::GreaterOrEqual => ">=",
        }
    }
}

/// A value that is not NULL.
#[derive(Clone, Debug, PartialEq)]
pub enum Literal {
    Boolean(bool),
    Integer(i64),
    Float(f64),
    /// Its digits, and how many of them follow the point.
    Decimal(i128, i8),
    Text(String),
    /// Days since 1970.
    Date(i32),
    /// Microseconds since 1970, in UTC if the column has a zone.
    Timestamp(i64),
}
