//! Scratch slots. Code is first written with one for each value, and those whose lives do not meet then share.

use crate::cpu::kernels::{Opcode, Slot, Stage};

/// What a slot has room for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Room {
    /// A tile of elements of this size.
    Tile(usize),
    /// The machine's registers, for a value that never leaves its stage.
    Registers,
}

/// The slots of a kernel, which are numbered after its accesses.
pub(super) struct Slots {
    first: usize,
    pub rooms: Vec<Room>,
    free: Vec<Slot>,
}

/// A value in scratch.
#[derive(Clone, Copy)]
struct Life {
    room: Room,
    stage: usize,
    last_use: usize,
    slot: Option<Slot>,
}

/// Visits each instruction or call in order, with its stage's number and its slots.
fn each_use(stages: &mut [Stage], mut visit: impl FnMut(usize, Option<&mut Opcode>, &mut [Slot])) {
    for (number, stage) in stages.iter_mut().enumerate() {
        match stage {
            Stage::Machine { code, .. } => {
                code.iter_mut()
                    .for_each(|instruction| visit(number, Some(&mut instruction.opcode), &mut instruction.slots));
            }
            Stage::Move { slots, .. } => visit(number, None, slots),
            Stage::Window(window) => visit(number, None, &mut window.slots),
            Stage::Call(call) => visit(number, None, &mut call.slots),
        }
    }
}

impl Slots {
    pub fn new(accesses: usize) -> Self {
        Self { first: accesses, rooms: Vec::new(), free: Vec::new() }
    }

    /// The bytes that each element of a tile takes.
    pub fn bytes_per_element(&self) -> usize {
        self.rooms.iter().map(|room| if let Room::Tile(size) = room { *size } else { 0 }).sum()
    }

    /// Renumbers the slots of `stages`, where value `k` has elements of `sizes[k]` and the `k`th slot after the accesses.
    pub fn assign(&mut self, stages: &mut [Stage], sizes: &[usize]) {
        let (first, mut lives, mut time) = (self.first, vec![None::<Life>; sizes.len()], 0);
        let value = move |slot: Slot| (slot as usize).checked_sub(first);
        each_use(stages, |stage, opcode, slots| {
            for value in slots.iter().filter_map(|&slot| value(slot)) {
                let room =
                    if opcode.as_deref() == Some(&Opcode::Store) { Room::Registers } else { Room::Tile(sizes[value]) };
                let life = lives[value].get_or_insert(Life { room, stage, last_use: time, slot: None });
                life.room = if life.stage == stage { life.room } else { Room::Tile(sizes[value]) };
                life.last_use = time;
            }
            time += 1;
        });
        let (mut time, mut ended) = (0, Vec::new());
        each_use(stages, |_, mut opcode, slots| {
            for slot in slots {
                let Some(life) = value(*slot).and_then(|value| lives[value].as_mut()) else { continue };
                *slot = *life.slot.get_or_insert_with(|| self.take(life.room));
                if let (Some(store @ Opcode::Store), Room::Registers) = (opcode.as_deref_mut(), life.room) {
                    *store = Opcode::Spill;
                }
                ended.extend((life.last_use == time && !ended.contains(slot)).then_some(*slot));
            }
            // Only now, so that no output lies on an input.
            self.free.append(&mut ended);
            time += 1;
        });
    }

    fn take(&mut self, room: Room) -> Slot {
        match self.free.iter().rposition(|&slot| self.rooms[slot as usize - self.first] == room) {
            Some(position) => self.free.remove(position),
            None => {
                self.rooms.push(room);
                (self.first + self.rooms.len() - 1) as Slot
            }
        }
    }
}
