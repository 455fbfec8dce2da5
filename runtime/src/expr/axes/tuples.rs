//! Implementing a trait for each length of tuple.

/// Calls `$callback` for tuples of 1 to 12, with a type name and an index for each member.
macro_rules! for_tuples {
    ($callback:ident) => {
        $crate::expr::for_tuples!(@grow $callback [A 0] B 1 C 2 D 3 E 4 F 5 G 6 H 7 I 8 J 9 K 10 L 11);
    };
    (@grow $callback:ident [$($name:ident $index:tt),+] $($next:ident $next_index:tt $($rest:tt)*)?) => {
        $callback!($($name $index),+);
        $crate::expr::for_tuples!(@next $callback [$($name $index),+] $($next $next_index $($rest)*)?);
    };
    (@next $callback:ident [$($done:tt)+]) => {};
    (@next $callback:ident [$($done:tt)+] $next:ident $next_index:tt $($rest:tt)*) => {
        $crate::expr::for_tuples!(@grow $callback [$($done)+, $next $next_index] $($rest)*);
    };
}

pub(crate) use for_tuples;
