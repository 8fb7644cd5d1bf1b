//! Ways out of optimized code.
//!
//! An *exit* leaves optimized code for good, and finishes the call in code that guesses nothing. So what follows a
//! path that never ran is not compiled, and nothing that such a path might do holds back the code around it.
//!
//! 1. [`Sites`] names the places at which a function can be *resumed*, and the values that it needs there.
//! 2. A [`Speculation`] turns cold paths into exits, and gives each call its *state*. The inliner puts a call's
//!    state before those in its callee, and guards a callee that may be redefined with an exit.
//! 3. [`lower_exits`] makes each exit write its state to memory, and call the function's
//!    [resumption](Sites::resumption), which calls that of the callee which was running.

mod guards;
mod lower;
mod resumption;
mod sites;
mod speculate;
pub(crate) mod state;

pub use guards::{has_guards, resolve_guards, tighten_guards};
pub(crate) use guards::{is_guard, merge_guards};
pub use lower::{Resumable, lower_exits};
pub(crate) use resumption::Places;
pub use resumption::Resumption;
pub use sites::Sites;
pub use speculate::{Daring, Speculation, exit_unless};
pub use state::{forget_states, functions_resumed, has_states, state_start};
