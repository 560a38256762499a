//! What can go wrong on a network.
