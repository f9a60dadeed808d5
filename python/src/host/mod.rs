//! What crosses between sortie and the `datafusion` package, the *host*, which has its own copy of
//! DataFusion. Plans cross as protocol buffers, and tables through `datafusion-ffi`.

mod plans;
mod stack;
mod tables;

pub use self::plans::{decode, scans_a_folder};
pub use self::stack::call_with_a_deep_stack;
pub use self::tables::{Table, TableCodec};
