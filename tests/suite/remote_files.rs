//! Files behind URLs give what local files give, and only the bytes that a job needs are fetched.

use crate::support::samples::{RAW, cloud, every_format};
use crate::support::server::{Reply, Server};
use crate::support::{Folder, devices};

#[test]
fn every_format_gives_the_bytes_of_its_local_file() {
    let folder = Folder::new();
    let server = Server::new(&folder.path(""));
    for (name, bytes) in every_format(&cloud(3000)) {
        let length = bytes.len();
        folder.write(name, bytes);
        let job = format!("gridfold grid -q --raw {RAW} --cell 10 --stat 'count, max(z), last(z)' -o -");
        let expected = folder.run(&format!("{job} --device cpu {name}"));
        let replies = devices()
            .into_iter()
            .zip([Reply::Usual, Reply::Usual])
            .chain([("cpu", Reply::Whole), ("cpu", Reply::WholeInChunks)]);
        for (device, reply) in replies {
            server.reply(move |_| reply.clone());
            assert_eq!(folder.run(&format!("{job} --device {device} {}", server.url(name))), expected, "{name}");
            assert!(server.take_bytes() <= length, "{name} was fetched more than once");
        }
    }
}
