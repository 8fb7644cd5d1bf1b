//! Copies one function into another module, with a global redirected and an argument fixed.

use jit_host::Host;
use jit_host::ir::mover::{Mover, ValueMap};
use jit_host::ir::{Constant, Module, Type};

const LIBRARY: &str = "
    @fee = global i64 1
    define i64 @price(i64 %count, i64 %each) {
      %goods = mul i64 %count, %each
      %fee = load i64, ptr @fee
      %sum = add i64 %goods, %fee
      ret i64 %sum
    }";

fn main() -> jit_host::Result<()> {
    let host = Host::new()?;
    let library = Module::parse(host.types(), LIBRARY)?;
    let mut shop = Module::parse(host.types(), "@shipping = global i64 5")?;
    let price = library.find("price")?;

    let mut values = ValueMap::default();
    values.insert(library.find("fee")?, shop.address_of(shop.find("shipping")?));
    values.insert_argument(price, 1, Constant::int(Type::I64, 30));
    values.rename(price, "price_of_books");

    // Planning changes nothing and may fail. Committing cannot fail.
    let plan = Mover::new(&library).values(values).plan(&shop, &[price])?;
    plan.commit(&mut shop);
    print!("{shop}");

    host.load(shop)?;
    // SAFETY: The function only does arithmetic.
    assert_eq!(unsafe { host.function::<fn(i64) -> i64>("price_of_books")?.call(2) }?, 65);
    Ok(())
}
