//! What an API is, and how a value is spelt.
