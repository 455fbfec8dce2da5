//! The thread-local stack of settings: arithmetic, region and random stream.

mod capture;
mod change;
mod pattern;
mod policy;
mod recipe;
mod regions;
mod scalars;
mod settings;
mod shield;
mod stream;
mod survey;
mod values;

use std::cell::Cell;
use std::marker::PhantomData;

pub use capture::Precision;
pub use change::Change;
pub use policy::{Constants, set_default_dtype};
pub(crate) use policy::{Mixed, Policy};
pub use recipe::Recipe;
pub(crate) use regions::count_work;
pub(crate) use scalars::Scalars;
pub use settings::{Literal, Settings};
pub(crate) use stream::{bits_at, next_key};
pub(crate) use survey::Survey;
pub use values::ToChop;

use regions::Surroundings;
use stream::Stream;

thread_local! {
    /// The top of the stack. Each `Scope` holds the entry below it.
    static SETTINGS: Cell<Policy> = const { Cell::new(Policy::DEFAULT) };
    static CHOPPED_OPERATIONS: Cell<u64> = const { Cell::new(0) };
}

pub(crate) fn count_chopped_operation() {
    CHOPPED_OPERATIONS.set(CHOPPED_OPERATIONS.get() + 1);
}

/// How many operations this thread has built under a scope's chop.
pub(crate) fn chopped_operations() -> u64 {
    CHOPPED_OPERATIONS.get()
}

impl Policy {
    #[inline]
    pub fn current() -> Self {
        SETTINGS.get()
    }

    /// Puts these settings in force until the scope is dropped. The stream goes on.
    ///
    /// This is for the library's own code, which never waits in rayon and so needs no [`shield`].
    pub fn enter(self) -> Scope {
        scalars::settings_have_changed();
        Scope {
            settings: SETTINGS.replace(self),
            stream: None,
            shield: None,
            surroundings: None,
            recipe: None,
            thread: PhantomData,
        }
    }

    /// As `enter`, around a user's code, and with another stream and other surroundings if those are given.
    fn enter_with(self, stream: Option<Stream>, surroundings: Option<Surroundings>) -> Scope {
        let mut scope = self.enter();
        scope.stream = stream.map(Stream::install);
        scope.surroundings = surroundings.map(Surroundings::install);
        scope.shield = Some(shield::set(true));
        scope
    }
}

/// Restores the outer settings when it is dropped.
#[derive(Debug)]
#[must_use]
pub struct Scope {
    settings: Policy,
    stream: Option<Stream>,
    /// Whether the shield was up.
    shield: Option<bool>,
    surroundings: Option<Surroundings>,
    /// The one that this scope put in force.
    recipe: Option<Recipe>,
    thread: PhantomData<*const ()>,
}

impl Drop for Scope {
    fn drop(&mut self) {
        SETTINGS.set(self.settings);
        scalars::settings_have_changed();
        if let Some(stream) = self.stream {
            stream.install();
        }
        if let Some(was_up) = self.shield {
            shield::set(was_up);
        }
        if let Some(surroundings) = self.surroundings.take() {
            surroundings.install();
        }
        if let Some(recipe) = &self.recipe {
            recipe.warn_of_unmatched();
        }
    }
}

/// Hides this thread's scopes from any task that rayon runs on it during a wait.
pub(crate) fn suspend() -> Scope {
    let mut scope = Policy::DEFAULT.enter();
    scope.stream = Some(Stream::Unseeded.install());
    scope.surroundings = Some(Surroundings::default().install());
    scope.shield = Some(shield::set(false));
    scope
}
