//! Numbers, flags and strings as bytes. A number is LEB128, and a string follows its length.

/// Why bytes could not be decoded. It is boxed so that success returns in registers.
pub(super) struct Damage(pub(super) Box<Box<str>>);

impl<T: std::fmt::Display> From<T> for Damage {
    #[cold]
    fn from(cause: T) -> Self {
        Self(Box::new(cause.to_string().into()))
    }
}

pub(super) type Decoded<T> = Result<T, Damage>;

/// Bytes being written.
#[derive(Default)]
pub(super) struct Sink(pub(super) Vec<u8>);

impl Sink {
    #[inline]
    pub(super) fn byte(&mut self, byte: u8) -> &mut Self {
        self.0.push(byte);
        self
    }

    #[inline]
    pub(super) fn number(&mut self, number: impl Into<u64>) -> &mut Self {
        let mut rest = number.into();
        while rest >= 0x80 {
            self.0.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        self.byte(rest as u8)
    }

    pub(super) fn signed(&mut self, number: i64) -> &mut Self {
        self.number(zigzag(number))
    }

    #[inline]
    pub(super) fn count(&mut self, count: usize) -> &mut Self {
        self.number(count as u64)
    }

    /// Zero for `None`, and otherwise one more than the number.
    pub(super) fn optional(&mut self, number: Option<impl Into<u64>>) -> &mut Self {
        self.number(number.map_or(0, |number| number.into() + 1))
    }

    /// Up to eight flags in one byte, from its lowest bit.
    pub(super) fn flags<const N: usize>(&mut self, flags: [bool; N]) -> &mut Self {
        self.byte(flags.iter().rev().fold(0, |bits, &flag| bits << 1 | u8::from(flag)))
    }

    pub(super) fn word(&mut self, word: u64) -> &mut Self {
        self.raw(&word.to_le_bytes())
    }

    pub(super) fn bytes(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.count(bytes.as_ref().len()).raw(bytes.as_ref())
    }

    pub(super) fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.extend_from_slice(bytes);
        self
    }
}

/// Makes a number near zero small, whatever its sign.
#[inline]
pub(super) fn zigzag(number: i64) -> u64 {
    (number << 1 ^ number >> 63) as u64
}

#[inline]
pub(super) fn unzigzag(number: u64) -> i64 {
    (number >> 1) as i64 ^ -((number & 1) as i64)
}

/// Bytes being read.
pub(super) struct Source<'a>(pub(super) &'a [u8]);

const ENDS_EARLY: &str = "an entry runs past the end of its part";

impl<'a> Source<'a> {
    #[inline]
    pub(super) fn byte(&mut self) -> Decoded<u8> {
        Ok(*self.0.split_off_first().ok_or(ENDS_EARLY)?)
    }

    #[inline(always)]
    pub(super) fn number(&mut self) -> Decoded<u64> {
        match *self.0 {
            [first @ ..0x80, ref rest @ ..] => {
                self.0 = rest;
                Ok(first.into())
            }
            [first, second @ ..0x80, ref rest @ ..] => {
                self.0 = rest;
                Ok(u64::from(first & 0x7f) | u64::from(second) << 7)
            }
            _ => {
                let (number, rest) = long_number(self.0)?;
                self.0 = rest;
                Ok(number)
            }
        }
    }

    /// A number that must fit a narrower type.
    #[inline]
    pub(super) fn narrow<T: TryFrom<u64>>(&mut self) -> Decoded<T> {
        narrow(self.number()?)
    }

    pub(super) fn signed(&mut self) -> Decoded<i64> {
        self.number().map(unzigzag)
    }

    /// The number of entries that follow. Each takes at least a byte, which bounds what a count can allocate.
    #[inline]
    pub(super) fn count(&mut self) -> Decoded<usize> {
        let count = self.number()?;
        if count <= self.0.len() as u64 { Ok(count as usize) } else { Err(ENDS_EARLY.into()) }
    }

    #[inline]
    pub(super) fn optional<T: TryFrom<u64>>(&mut self) -> Decoded<Option<T>> {
        self.number()?.checked_sub(1).map(narrow).transpose()
    }

    #[inline]
    pub(super) fn flags<const N: usize>(&mut self) -> Decoded<[bool; N]> {
        let bits = self.byte()?;
        Ok(std::array::from_fn(|position| bits >> position & 1 != 0))
    }

    #[inline]
    pub(super) fn fixed<const N: usize>(&mut self) -> Decoded<[u8; N]> {
        let (bytes, rest) = self.0.split_first_chunk().ok_or(ENDS_EARLY)?;
        self.0 = rest;
        Ok(*bytes)
    }

    pub(super) fn word(&mut self) -> Decoded<u64> {
        self.fixed().map(u64::from_le_bytes)
    }

    #[inline]
    pub(super) fn bytes(&mut self) -> Decoded<&'a [u8]> {
        let length = self.count()?;
        Ok(self.0.split_off(..length).ok_or(ENDS_EARLY)?)
    }

    #[inline]
    pub(super) fn text(&mut self) -> Decoded<&'a str> {
        Ok(str::from_utf8(self.bytes()?).map_err(|_| "a name is not UTF-8")?)
    }

    /// A count, and that many entries.
    #[inline]
    pub(super) fn list<T>(&mut self, mut entry: impl FnMut(&mut Self) -> Decoded<T>) -> Decoded<Vec<T>> {
        // Lists nest, so a count that has yet to prove true reserves little.
        const MOST_RESERVED: usize = 1 << 12;
        let count = self.count()?;
        let mut entries = Vec::with_capacity(count.min(MOST_RESERVED));
        for _ in 0..count {
            entries.push(entry(self)?);
        }
        Ok(entries)
    }

    /// The entry of a table that the next number names.
    #[inline]
    pub(super) fn entry<'t, T>(&mut self, table: &'t [T]) -> Decoded<&'t T> {
        Ok(table.get(self.number()? as usize).ok_or("a reference leads outside its table")?)
    }

    pub(super) fn finish(self) -> Decoded<()> {
        if self.0.is_empty() { Ok(()) } else { Err("bytes are left over".into()) }
    }
}

#[inline]
pub(super) fn narrow<T: TryFrom<u64>>(number: u64) -> Decoded<T> {
    Ok(T::try_from(number).map_err(|_| "a number is out of range")?)
}

/// It takes the bytes by value, so that no [`Source`] has to leave its registers.
#[inline(never)]
fn long_number(bytes: &[u8]) -> Decoded<(u64, &[u8])> {
    let mut number = 0;
    for (position, &byte) in bytes.iter().enumerate().take(10) {
        number |= u64::from(byte & 0x7f) << (7 * position);
        if byte < 0x80 {
            return Ok((number, &bytes[position + 1..]));
        }
    }
    Err("a number does not end".into())
}
