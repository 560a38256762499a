//! Files behind HTTP, HTTPS and S3.
//!
//! No error from here holds a query or a credential, and none blames the file, so `--skip-bad` passes over none.

mod address;
mod client;
mod credentials;
mod fault;
mod file;
mod listing;
mod resource;
mod s3;
mod throttle;
mod transfer;

pub(super) use address::resolve;
pub(super) use client::Client;
pub(super) use file::open;
pub(super) use listing::list;
