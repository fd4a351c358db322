//! The conversions between stored and working types.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;

use rocecheck_frames::capture::Record;
use rocecheck_frames::{Mac, Priority, Psn, Qpn, Quanta, TrafficClass};

use crate::{BitRate, Pcp, Time, Workload};

pub trait Stored<W> {
    fn store(working: W) -> Self;
    fn load(self) -> W;
}

/// Declares stored structs. Each converts field by field, so a field that either side lacks does not compile.
macro_rules! structs {
    ($($vis:vis struct $name:ident for $working:path {
        $($(#[$meta:meta])* $field:ident $(as $renamed:ident)?: $type:ty),* $(,)?
    })*) => {$(
        #[derive(serde::Serialize, serde::Deserialize)]
        $vis struct $name { $($(#[$meta])* $field: $type),* }
        structs!(@convert $name, $working, $($field [$($renamed)? $field])*);
    )*};
    (@convert $name:ident, $working:path, $($field:ident [$other:ident $($same:ident)?])*) => {
        impl Stored<$working> for $name {
            fn store(working: $working) -> Self {
                Self { $($field: Stored::store(working.$other)),* }
            }

            fn load(self) -> $working {
                $working { $($other: Stored::load(self.$field)),* }
            }
        }
    };
}

/// The same for enums whose variants hold one value or none. Their names are stored in snake case.
macro_rules! enums {
    ($($(#[$outer:meta])* $vis:vis enum $name:ident for $working:ty {
        $($(#[$meta:meta])* $variant:ident $(as $renamed:ident)? $(($value:ident: $type:ty))?),* $(,)?
    })*) => {$(
        #[derive(PartialEq, PartialOrd, serde::Serialize, serde::Deserialize)]
        #[serde(rename_all = "snake_case")]
        $(#[$outer])*
        $vis enum $name { $($(#[$meta])* $variant $(($type))?),* }
        enums!(@convert $name, $working, $($variant [$($renamed)? $variant] $(($value))?)*);
    )*};
    (@convert $name:ident, $working:ty, $($variant:ident [$other:ident $($same:ident)?] $(($value:ident))?)*) => {
        impl Stored<$working> for $name {
            fn store(working: $working) -> Self {
                type Working = $working;
                match working { $(Working::$other $(($value))? => Self::$variant $((Stored::store($value)))?),* }
            }

            fn load(self) -> $working {
                type Working = $working;
                match self { $(Self::$variant $(($value))? => Working::$other $((Stored::load($value)))?),* }
            }
        }
    };
}

macro_rules! unchanged {
    ($($type:ty),*) => {$(
        impl Stored<$type> for $type {
            fn store(working: Self) -> Self {
                working
            }

            fn load(self) -> Self {
                self
            }
        }
    )*};
}

macro_rules! numbers {
    ($($number:ty => $working:ident),*) => {$(
        impl Stored<$working> for $number {
            fn store(working: $working) -> Self {
                working.0
            }

            fn load(self) -> $working {
                $working(self)
            }
        }
    )*};
}

unchanged!(bool, u8, u16, u32, u64, usize, f64, (f64, f64), String, OsString, BTreeSet<(String, String)>);
unchanged!(Mac, Priority, IpAddr, Ipv4Addr, Ipv6Addr);
// Picoseconds, bit/s, the TOS byte, and others as they are on the wire.
numbers!(i64 => Time, u64 => BitRate, u8 => TrafficClass, u16 => Quanta, u32 => Qpn, Option<Priority> => Pcp);

/// The plans that have one are not stored.
impl Stored<Workload> for () {
    fn store(_: Workload) -> Self {}

    fn load(self) -> Workload {
        Workload::default()
    }
}

impl<W: Clone, S: Stored<W>> Stored<Arc<BTreeMap<String, W>>> for BTreeMap<String, S> {
    fn store(working: Arc<BTreeMap<String, W>>) -> Self {
        <Self as Stored<BTreeMap<String, W>>>::store(Arc::unwrap_or_clone(working))
    }

    fn load(self) -> Arc<BTreeMap<String, W>> {
        Arc::new(<Self as Stored<BTreeMap<String, W>>>::load(self))
    }
}

impl Stored<Psn> for u32 {
    fn store(working: Psn) -> Self {
        working.value()
    }

    fn load(self) -> Psn {
        Psn::new(self)
    }
}

/// A capture's frames lie in a pcapng file.
impl Stored<Vec<Record>> for [u8; 0] {
    fn store(_: Vec<Record>) -> Self {
        []
    }

    fn load(self) -> Vec<Record> {
        Vec::new()
    }
}

impl<W, S: Stored<W>> Stored<Option<W>> for Option<S> {
    fn store(working: Option<W>) -> Self {
        working.map(S::store)
    }

    fn load(self) -> Option<W> {
        self.map(S::load)
    }
}

impl<W, S: Stored<W>> Stored<Vec<W>> for Vec<S> {
    fn store(working: Vec<W>) -> Self {
        working.into_iter().map(S::store).collect()
    }

    fn load(self) -> Vec<W> {
        self.into_iter().map(S::load).collect()
    }
}

impl<W, S: Stored<W>, const N: usize> Stored<[W; N]> for [S; N] {
    fn store(working: [W; N]) -> Self {
        working.map(S::store)
    }

    fn load(self) -> [W; N] {
        self.map(S::load)
    }
}

impl<WK: Ord, WV, K: Stored<WK> + Ord, V: Stored<WV>> Stored<BTreeMap<WK, WV>> for BTreeMap<K, V> {
    fn store(working: BTreeMap<WK, WV>) -> Self {
        working.into_iter().map(|(key, value)| (K::store(key), V::store(value))).collect()
    }

    fn load(self) -> BTreeMap<WK, WV> {
        self.into_iter().map(|(key, value)| (key.load(), value.load())).collect()
    }
}
