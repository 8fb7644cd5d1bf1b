//! Rearranges bytes. Shuffles, slices, concatenations and truncations are all this.

use std::ops::Range;

use jit_host_ir::{Type, Value};
use smallvec::SmallVec;

use super::instruction::Field;
use super::table::{self, of_width};
use super::{Chunk, Selector, Vector};
use crate::host::emit::assembler::Encoding;

/// The register and the position in it that a byte comes from, unless it does not matter.
pub(super) type Origin = Option<(Value, u32)>;

/// A pick for which `pshufb` gives zero.
const ZERO: u8 = 0x80;

pub(super) fn bytes_of(chunk: Chunk, range: Range<u32>) -> impl Iterator<Item = Origin> {
    range.map(move |at| Some((chunk.value, at)))
}

impl Vector {
    pub(super) fn byte(&self, at: u32) -> Origin {
        let bytes = self.chunk_bytes();
        (at < self.lanes * self.width).then(|| (self.chunks[(at / bytes) as usize].value, at % bytes))
    }
}

/// The bytes that matter, each with its position in the result.
fn wanted(origins: &[Origin]) -> impl Iterator<Item = (u32, Value, u32)> + Clone {
    origins.iter().zip(0..).filter_map(|(origin, to)| origin.map(|(source, from)| (to, source, from)))
}

/// The register that has all the bytes in order, and where they start in it.
fn as_run(origins: &[Origin]) -> Option<(Value, u32)> {
    let (to, source, from) = wanted(origins).next()?;
    let start = from.checked_sub(to)?;
    wanted(origins).all(|(to, other, from)| other == source && from == start + to).then_some((source, start))
}

/// Does every group of so many bytes move as one?
fn moves_in_groups(origins: &[Origin], size: u32) -> bool {
    origins.chunks(size as usize).all(|group| {
        wanted(group).next().is_none() || as_run(group).is_some_and(|(_, start)| start.is_multiple_of(size))
    })
}

/// The register and the number of the group that each group of the result comes from.
fn groups(origins: &[Origin], size: u32) -> impl Iterator<Item = Origin> {
    origins
        .chunks(size as usize)
        .map(move |group| as_run(group).map(|(source, start)| (source, start / size)))
}

/// The two registers, if every byte comes from the one and the position that a pattern gives for its own position.
fn fitting(origins: &[Origin], pattern: impl Fn(u32) -> (u32, u32)) -> Option<[Chunk; 2]> {
    let mut sides = [None; 2];
    for (to, source, from) in wanted(origins) {
        let (side, expected) = pattern(to);
        (from == expected && *sides[side as usize].get_or_insert(source) == source).then_some(())?;
    }
    let either = sides[0].or(sides[1])?;
    Some(sides.map(|side| Chunk { value: side.unwrap_or(either), bytes: origins.len() as u32 }))
}

/// The immediate and the registers, if each 16 bytes pick their four words alike. `side_of` a word is its register.
fn picks_in_each_block(origins: &[Origin], side_of: impl Fn(u32) -> u32) -> Option<(u32, [Chunk; 2])> {
    let picks = wanted(origins).fold(0, |picks, (to, _, from)| picks | (from / 4 % 4) << (2 * (to / 4 % 4)));
    let pattern =
        |to: u32| (side_of(to / 4 % 4), to / 16 * 16 + (picks >> (2 * (to / 4 % 4)) & 3) * 4 + to % 4);
    Some((picks, fitting(origins, pattern)?))
}

impl Selector<'_> {
    pub(super) fn shuffle(&self, ty: Type, first: Value, second: Value, picks: Value) -> Option<Vector> {
        let (picks, lanes) = (self.source.as_constant(picks)?, self.lanes(self.source.type_of(first)));
        let width =
            if self.is_mask(ty) { self.width_of(first).unwrap_or(self.width(ty)) } else { self.width(ty) };
        let side = |value: Value| match self.is_mask(ty) {
            _ if self.source.as_constant(value).is_some_and(|constant| constant.is_undefined()) => Some(None),
            true => Some(Some(self.mask_to_vector(&self.mask(value, width)?))),
            false => self.vector(value).map(Some),
        };
        let sides = [side(first)?, side(second)?];
        let shuffled = self.permute(self.lanes(ty), width, |lane, byte| {
            let picked = u32::try_from(picks.member(self.types, lane.into())?.as_u64()?).ok()?;
            sides.get((picked / lanes) as usize)?.as_ref()?.byte(picked % lanes * width + byte)
        });
        Some(if self.is_mask(ty) { self.vector_to_mask(&shuffled) } else { shuffled })
    }

    /// A vector whose bytes come from their lane and their position in it.
    pub(super) fn permute(&self, lanes: u32, width: u32, origin: impl Fn(u32, u32) -> Origin) -> Vector {
        self.assemble(lanes, width, |position, bytes| {
            let range = position * bytes..(position * bytes + bytes).min(lanes * width);
            self.arrange(&range.map(|at| origin(at / width, at % width)).collect::<Vec<_>>(), bytes)
        })
    }

    /// Some consecutive bytes of a vector, at the start of a register.
    pub(super) fn slice(&self, vector: &Vector, range: Range<u32>) -> Chunk {
        let bytes = (range.len() as u32).next_power_of_two().max(16);
        self.arrange(&range.map(|at| vector.byte(at)).collect::<Vec<_>>(), bytes)
    }

    /// A chunk of so many bytes that starts with these.
    pub(super) fn arrange(&self, origins: &[Origin], bytes: u32) -> Chunk {
        let Some((used, ..)) = wanted(origins).last() else { return self.repeated(0, 1, bytes) };
        // A shorter instruction is no slower, and may be simpler.
        let mut origins = SmallVec::<[Origin; 64]>::from_slice(origins);
        origins.resize((used as usize + 1).next_power_of_two().max(16), None);
        let arranged = as_run(&origins)
            .and_then(|(source, start)| self.extract_run(source, start, used + 1))
            .or_else(|| self.broadcast(&origins))
            .or_else(|| self.concatenate(&origins))
            .or_else(|| self.shuffle_in_place(&origins))
            .or_else(|| self.shuffle_two_in_place(&origins))
            .or_else(|| self.shuffle_blocks(&origins))
            .unwrap_or_else(|| self.gather(origins));
        arranged.sized(bytes)
    }

    fn extract_run(&self, source: Value, start: u32, count: u32) -> Option<Chunk> {
        let extract = |encoding, length, position| {
            let draft = self.draft(encoding, length).with(Field::Register, source).immediate(position);
            draft.result_in(&[Field::RegisterOperand]).chunk()
        };
        let sixteen = || match start / 16 {
            0 => Chunk { value: source, bytes: 16 },
            position => {
                extract(table::EXTRACT_16_BYTES, if position == 1 { 32 } else { 64 }, position).sized(16)
            }
        };
        Some(match (start, start % 16) {
            (0, _) => Chunk { value: source, bytes: 16 },
            (32, _) => extract(table::EXTRACT_32_BYTES, 64, 1),
            (_, rest) if rest + count > 16 => return None,
            (_, 0) => sixteen(),
            (_, rest) => self.in_group(table::SHIFT_BYTES_DOWN, sixteen(), rest),
        })
    }

    fn broadcast(&self, origins: &[Origin]) -> Option<Chunk> {
        let (_, source, _) = wanted(origins).next()?;
        let repeats =
            |&size: &u32| wanted(origins).all(|(to, other, from)| other == source && from == to % size);
        let size = [8, 4, 2, 1].into_iter().find(repeats)?;
        let draft = self.draft(of_width(table::BROADCAST, size), origins.len() as u32);
        Some(draft.with(Field::Operand, source).reading(size).chunk())
    }

    /// Puts the start of one register after the start of another.
    fn concatenate(&self, origins: &[Origin]) -> Option<Chunk> {
        let (used, ..) = wanted(origins).last()?;
        let half = (used + 1).next_power_of_two() / 2;
        let (low, high) = origins.split_at(half as usize);
        let (high, 0) = as_run(high)? else { return None };
        if half < 16 {
            let (low, 0) = as_run(low)? else { return None };
            let [low, high] = [low, high].map(|value| Chunk { value, bytes: 16 });
            return Some(self.binary(of_width(table::UNPACK_LOW, half), low, high));
        }
        let encoding = if half == 16 { table::INSERT_16_BYTES } else { table::INSERT_32_BYTES };
        let draft =
            self.draft_binary(encoding, self.arrange(low, 2 * half), Chunk { value: high, bytes: half });
        Some(draft.reading(half).immediate(1).chunk())
    }

    /// Picks from one register, where no byte leaves its 16.
    fn shuffle_in_place(&self, origins: &[Origin]) -> Option<Chunk> {
        let (_, value, _) = wanted(origins).next()?;
        let stays = wanted(origins).all(|(to, source, from)| source == value && from / 16 == to / 16);
        let source = stays.then_some(Chunk { value, bytes: origins.len() as u32 })?;
        if let Some((picks, _)) = picks_in_each_block(origins, |_| 0) {
            return Some(
                self.draft(table::SHUFFLE_DOUBLE_WORDS, source.bytes)
                    .with(Field::Operand, source)
                    .immediate(picks)
                    .chunk(),
            );
        }
        let picks = origins.iter().map(|origin| origin.map_or(ZERO, |(_, from)| from as u8 % 16));
        Some(self.binary(table::SHUFFLE_BYTES, source, self.literal(picks)))
    }

    /// Picks from two registers in one of the ways that need no table, where no byte leaves its 16.
    fn shuffle_two_in_place(&self, origins: &[Origin]) -> Option<Chunk> {
        for (start, encodings) in [(0, table::UNPACK_LOW), (8, table::UNPACK_HIGH)] {
            for size in [8, 4, 2, 1] {
                let pattern =
                    |to: u32| (to / size % 2, to / 16 * 16 + start + to % 16 / size / 2 * size + to % size);
                if let Some([even, odd]) = fitting(origins, pattern) {
                    return Some(self.binary(of_width(encodings, size), even, odd));
                }
            }
        }
        let (to, _, from) = wanted(origins).next()?;
        let distance = (from + 16 - to % 16) % 16;
        if let Some([low, high]) =
            fitting(origins, |to| ((to % 16 + distance) / 16, to / 16 * 16 + (to + distance) % 16))
        {
            return Some(self.draft_binary(table::ALIGN_BYTES, high, low).immediate(distance).chunk());
        }
        let (picks, [low, high]) = picks_in_each_block(origins, |word| word / 2)?;
        Some(self.draft_binary(table::SHUFFLE_FLOATS, low, high).immediate(picks).chunk())
    }

    /// Picks blocks of 16 bytes, the lower half of them from one register and the upper half from one.
    fn shuffle_blocks(&self, origins: &[Origin]) -> Option<Chunk> {
        let bytes = Some(origins.len() as u32).filter(|&bytes| bytes > 16)?;
        let (blocks, is_evex) = (bytes / 16, self.features.has_avx512());
        let bits = if is_evex { blocks.ilog2() } else { 4 };
        let picks = wanted(origins)
            .fold(0, |picks, (to, _, from)| picks | (from / 16 % blocks) << (bits * (to / 16)));
        let [low, high] =
            fitting(origins, |to| (2 * to / bytes, (picks >> (bits * (to / 16))) % blocks * 16 + to % 16))?;
        let (encoding, picks) =
            if is_evex { (table::SHUFFLE_BLOCKS, picks) } else { (table::PERMUTE_BLOCKS, picks | 0x20) };
        Some(self.draft_binary(encoding, low, high).immediate(picks).chunk())
    }

    /// An instruction whose immediate holds four picks of two bits.
    fn by_immediate(&self, encoding: Encoding, source: Chunk, picks: impl Iterator<Item = Origin>) -> Chunk {
        let immediate = picks.zip(0..).map(|(pick, at)| pick.map_or(0, |(_, from)| from) << (2 * at)).sum();
        self.draft(encoding, source.bytes).with(Field::Operand, source).immediate(immediate).chunk()
    }

    /// Picks any bytes from any registers.
    fn gather(&self, mut origins: SmallVec<[Origin; 64]>) -> Chunk {
        let reach = wanted(&origins).map(|(_, _, from)| from + 1).max().unwrap_or(0);
        origins.resize(origins.len().max(reach.next_power_of_two() as usize), None);
        let bytes = origins.len() as u32;
        let mut sources = SmallVec::<[Chunk; 4]>::new();
        for (_, value, _) in wanted(&origins) {
            if !sources.contains(&Chunk { value, bytes }) {
                sources.push(Chunk { value, bytes });
            }
        }
        let size = [8, 4, 2].into_iter().find(|&size| moves_in_groups(&origins, size)).unwrap_or(1);
        let from_one = |source: Chunk| -> SmallVec<[Origin; 64]> {
            origins.iter().map(|origin| origin.filter(|&(value, _)| value == source.value)).collect()
        };
        match *sources {
            [only] if size == 8 && bytes == 32 => {
                self.by_immediate(table::PERMUTE_BY_IMMEDIATE, only, groups(&origins, 8))
            }
            [only] if size >= 4 => self.permute_one(only, &origins, 4),
            _ if self.features.has_avx512() && (size > 1 || self.features.has_vbmi) => match *sources {
                [only] => self.permute_one(only, &origins, size),
                _ => self.permute_many(&sources, &mut origins, size),
            },
            [first, ref others @ ..] if size >= 4 => {
                others.iter().fold(self.arrange(&from_one(first), bytes), |merged, &source| {
                    let part = from_one(source);
                    let picks =
                        groups(&part, 4).zip(0..).map(|(pick, at)| u32::from(pick.is_some()) << at).sum();
                    self.draft_binary(table::BLEND_BY_IMMEDIATE, merged, self.arrange(&part, bytes))
                        .immediate(picks)
                        .chunk()
                })
            }
            _ => {
                let parts =
                    sources.iter().flat_map(|&source| self.shuffle_rotations(source, &from_one(source)));
                parts.reduce(|merged, part| self.binary(table::OR, merged, part)).unwrap_or(sources[0])
            }
        }
    }

    fn indices(&self, picks: impl Iterator<Item = u32>, size: u32) -> Chunk {
        self.literal(picks.flat_map(|pick| u64::from(pick).to_le_bytes().into_iter().take(size as usize)))
    }

    fn permute_one(&self, source: Chunk, origins: &[Origin], size: u32) -> Chunk {
        let picks = groups(origins, size).map(|pick| pick.map_or(0, |(_, from)| from));
        self.binary(of_width(table::PERMUTE, size), self.indices(picks, size), source)
    }

    /// Each step merges one more register into the result, and leaves their lanes in place.
    fn permute_many(&self, sources: &[Chunk], origins: &mut [Origin], size: u32) -> Chunk {
        sources[1..].iter().fold(sources[0], |merged, &next| {
            let picks = groups(origins, size).map(|pick| match pick {
                Some((value, from)) if value == next.value => next.bytes / size + from,
                pick => pick.map_or(0, |(_, from)| from),
            });
            let (encoding, indices) = (of_width(table::PERMUTE_TWO, size), self.indices(picks, size));
            let draft =
                self.draft(encoding, next.bytes).with(Field::Tied, merged).with(Field::Second, indices);
            let result = draft.with(Field::Operand, next).chunk();
            for (origin, at) in origins.iter_mut().zip(0..) {
                if origin.is_some_and(|(value, _)| value == merged.value || value == next.value) {
                    *origin = Some((result.value, at));
                }
            }
            result
        })
    }

    /// Bytes move only within their 16. So each rotation of those blocks brings some home, with zero in the others.
    fn shuffle_rotations(&self, source: Chunk, origins: &[Origin]) -> SmallVec<[Chunk; 4]> {
        let bytes = source.bytes;
        let rotation = |distance: u32| {
            let arrives = move |to: u32, from: u32| (to + distance) % bytes / 16 == from / 16;
            wanted(origins).any(|(to, _, from)| arrives(to, from)).then_some(())?;
            let rotated: Vec<Origin> =
                (0..bytes).map(|at| Some((source.value, (at + distance) % bytes))).collect();
            let picks = origins.iter().zip(0..).map(|(origin, to)| {
                origin.filter(|&(_, from)| arrives(to, from)).map_or(ZERO, |(_, from)| from as u8 % 16)
            });
            Some(self.binary(table::SHUFFLE_BYTES, self.arrange(&rotated, bytes), self.literal(picks)))
        };
        (0..bytes).step_by(16).filter_map(rotation).collect()
    }
}
