//! Swiftwater's stream operators
