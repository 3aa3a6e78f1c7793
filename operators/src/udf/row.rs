//! Functions of one row, from plain closures.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use datafusion::logical_expr::ScalarUDF;

use super::{Argument, Returned, UdfError, Value, vectorised_udf};

/// A function that is called once a row. Its SQL types come from the closure's, which takes 1 to 8 arguments.
///
/// A NULL gives NULL without a call, unless that argument is an `Option`. The closure may return a [`Value`], an
/// `Option` for NULL, or a `Result` to reject the row.
///
/// ```
/// use swiftwater_operators::udf::row_udf;
///
/// let domain = row_udf("domain", |email: &str| email.split_once('@').map(|(_, domain)| domain.to_owned()));
/// let from_hex = row_udf("from_hex", |digits: &str| i64::from_str_radix(digits, 16));
/// ```
pub fn row_udf<Types, F: RowFunction<Types>>(name: impl Into<String>, function: F) -> ScalarUDF {
    let (arguments, result) = F::types();
    vectorised_udf(name, arguments, result, usize::MAX, move |columns| function.call_on(columns))
}

/// A closure that [`row_udf`] can take.
pub trait RowFunction<Types>: Send + Sync + 'static {
    #[doc(hidden)]
    fn types() -> (Vec<DataType>, DataType);

    #[doc(hidden)]
    fn call_on(&self, columns: &[ArrayRef]) -> Result<ArrayRef, UdfError>;
}

macro_rules! row_function {
    ($($type:ident $index:tt),+) => {
        // The first bound lets the compiler infer the types. The second lets an argument borrow from its column.
        impl<Function, Answer: Returned, $($type: Argument),+> RowFunction<fn($($type),+) -> Answer> for Function
        where
            Function: Fn($($type),+) -> Answer + for<'a> Fn($($type::Borrowed<'a>),+) -> Answer + Send + Sync + 'static,
        {
            fn types() -> (Vec<DataType>, DataType) {
                (vec![$($type::data_type()),+], Answer::Value::data_type())
            }

            fn call_on(&self, columns: &[ArrayRef]) -> Result<ArrayRef, UdfError> {
                fn call<Answer, $($type),+>(function: impl Fn($($type),+) -> Answer, row: ($($type,)+)) -> Answer {
                    function($(row.$index),+)
                }
                let readers = ($($type::reader(&columns[$index]),)+);
                let read = |row| Some(($(readers.$index(row)?,)+));
                let answer = |row| read(row).map(|row| call::<Answer, $($type::Borrowed<'_>),+>(self, row)).into_value();
                Answer::Value::collect((0..columns[0].len()).map(answer))
            }
        }
    };
}

row_function!(A 0);
row_function!(A 0, B 1);
row_function!(A 0, B 1, C 2);
row_function!(A 0, B 1, C 2, D 3);
row_function!(A 0, B 1, C 2, D 3, E 4);
row_function!(A 0, B 1, C 2, D 3, E 4, F 5);
row_function!(A 0, B 1, C 2, D 3, E 4, F 5, G 6);
row_function!(A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7);
