//! A program as text: a line for each value.

use std::fmt;

use super::values::{Home, Program};

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (number, array) in self.arrays.iter().enumerate() {
            writeln!(f, "array {number}: {} x {}", array.len, array.dtype)?;
        }
        for (id, value) in self.values.iter().enumerate() {
            write!(f, "v{id}: {} {:?} = {:?}", value.dtype, value.shape, value.op)?;
            if value.domain != value.shape {
                write!(f, " over {:?}", value.domain)?;
            }
            for input in &value.inputs {
                write!(f, " v{}{}", input.value, input.map)?;
            }
            match &value.home {
                Some(Home { buffer, offset, strides, .. }) => {
                    writeln!(f, ", in {buffer:?} at {offset} strides {strides:?}")?
                }
                None if value.stored => writeln!(f, ", stored")?,
                None => writeln!(f)?,
            }
        }
        f.write_str("roots")?;
        for root in &self.roots {
            write!(f, " v{root}")?;
        }
        writeln!(f)
    }
}
