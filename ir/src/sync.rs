//! The primitives under the type interner. Its model check supplies a module of the same shape.

pub(crate) use parking_lot::RwLock;
