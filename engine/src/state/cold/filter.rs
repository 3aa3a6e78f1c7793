//! Tells, for the price of one cache miss, that a key has never been on disk.

/// A Bloom filter in which all of a key's bits lie in one word. It never grows, and only gets less sharp as it fills.
pub struct Filter(Vec<u64>);

impl Filter {
    pub fn of_bytes(bytes: usize) -> Self {
        Self(vec![0; (bytes / size_of::<u64>()).max(1)])
    }

    #[inline]
    pub fn insert(&mut self, hash: u64) {
        let (word, bits) = self.place_of(hash);
        self.0[word] |= bits;
    }

    #[inline]
    pub fn may_contain(&self, hash: u64) -> bool {
        let (word, bits) = self.place_of(hash);
        self.0[word] & bits == bits
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.0[..])
    }

    /// Takes the highest bits and the lowest, because an actor's keys share some in the middle.
    #[inline]
    fn place_of(&self, hash: u64) -> (usize, u64) {
        let word = (u128::from(hash) * self.0.len() as u128) >> u64::BITS;
        (word as usize, [0, 6, 12, 18].iter().fold(0, |bits, shift| bits | 1 << (hash >> shift & 63)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::hash_key;

    #[test]
    fn at_ten_bits_a_key_it_knows_every_key_and_few_strangers() {
        let (mut filter, hash) = (Filter::of_bytes(12_500), |key: u32| hash_key(&key.to_le_bytes()));
        (0..10_000).for_each(|key| filter.insert(hash(key)));
        assert!((0..10_000).all(|key| filter.may_contain(hash(key))));
        assert!((10_000..20_000).filter(|&key| filter.may_contain(hash(key))).count() < 300);
    }
}
