//! What S3 does that no server on this machine does of itself: regions, pages of keys, and a metadata address.
//!
//! python/tests/test_servers.py has a real server, which checks the signatures.

use crate::support::server::{Reply, Server};
use crate::support::survey::PLAIN;
use crate::support::{Folder, assert_says};

const KEYS: &str = "AWS_ACCESS_KEY_ID=AKIDEXAMPLE AWS_SECRET_ACCESS_KEY=hunter2 AWS_SESSION_TOKEN=token7";

/// A bucket `lidar` with `a.las`, and the start of a line that reads from it.
fn bucket() -> (Folder, Server, String) {
    let folder = Folder::new();
    folder.write("lidar/a.las", PLAIN.write(PLAIN.scatter(2000)));
    let server = Server::new(&folder.path(""));
    let info = format!("AWS_ENDPOINT_URL={} gridfold info --scan", server.url(""));
    (folder, server, info)
}

#[test]
fn the_metadata_address_is_asked_only_if_the_user_says_so() {
    let (folder, server, info) = bucket();
    let metadata = Server::new(&folder.path(""));
    metadata.reply(|request| match request.path.as_str() {
        "latest/api/token" => Reply::Text(200, "ticket".into()),
        path if path.ends_with("/reader") => {
            let keys = r#""AccessKeyId": "OFROLE", "SecretAccessKey": "s", "Token": "t", "Expiration": "2999-01-01T00:00:00Z""#;
            Reply::Text(200, format!(r#"{{"Code": "Success", {keys}}}"#))
        }
        _ => Reply::Text(200, "reader".into()),
    });
    let line =
        format!("AWS_EC2_METADATA_SERVICE_ENDPOINT={} {info} s3://lidar/a.las", metadata.url("").trim_end_matches('/'));
    folder.run(&line);
    assert_eq!(metadata.requests(), 0);
    assert!(server.take_log().iter().all(|request| !request.headers.contains_key("authorization")));
    folder.run(&format!("AWS_EC2_METADATA_DISABLED=false {line}"));
    assert_says(&server.take_log()[1].headers["authorization"], &["Credential=OFROLE/"]);
}

#[test]
fn the_usual_variables_and_files_choose_who_signs() {
    let (folder, server, info) = bucket();
    folder.write("aws-credentials", "\u{feff}[work]\r\naws_access_key_id = OFPROFILE\r\naws_secret_access_key = s\r\n");
    folder.write("aws-config", "[profile work]\nregion = eu-west-3\n");
    let headers = |variables: &str| {
        folder.run(&format!("{variables} {info} s3://lidar/a.las"));
        format!("{:?}", server.take_log().pop().unwrap().headers)
    };
    let of_variables = headers(&format!("{KEYS} AWS_DEFAULT_REGION=us-west-2 AWS_REQUEST_PAYER=requester"));
    assert_says(of_variables, &["Credential=AKIDEXAMPLE/", "/us-west-2/s3/", "token7", "x-amz-request-payer"]);
    assert_says(
        headers("AWS_PROFILE=work AWS_ACCESS_KEY_ID= AWS_SECRET_ACCESS_KEY="),
        &["Credential=OFPROFILE/", "/eu-west-3/s3/"],
    );
    assert!(!headers(&format!("{KEYS} AWS_NO_SIGN_REQUEST=YES")).contains("AKIDEXAMPLE"));
}

#[test]
fn a_bucket_is_followed_to_its_region_and_its_credentials_to_no_other_host() {
    let (folder, server, info) = bucket();
    server.reply(|request| match request.headers["authorization"].contains("/eu-north-1/") {
        true => Reply::Usual,
        false => Reply::Status(301, "x-amz-bucket-region: eu-north-1\r\n".into()),
    });
    folder.run(&format!("{KEYS} {info} s3://lidar/a.las"));
    assert_eq!(server.take_log().iter().filter(|request| request.sent == 0).count(), 1);

    let other = Server::new(&folder.path(""));
    let target = other.url("lidar/a.las");
    server.reply(move |_| Reply::Redirect(target.clone()));
    folder.run(&format!("{KEYS} {info} s3://lidar/a.las"));
    let sent_on = format!("{:?}", other.take_log());
    assert!(sent_on.contains("a.las") && !sent_on.contains("AKIDEXAMPLE") && !sent_on.contains("token7"));

    server.reply(|_| Reply::Text(403, "<Error><Code>InvalidToken</Code><Token-0>token7</Token-0></Error>".into()));
    let said = folder.expect(1, &format!("{KEYS} {info} s3://lidar/a.las")).1;
    assert_says(&said, &["cannot read s3://lidar/a.las", "403 Forbidden (InvalidToken)", "AWS_NO_SIGN_REQUEST"]);
    assert!(!said.contains("token7"));
}

#[test]
fn a_folder_has_the_keys_of_every_page() {
    let (folder, server, info) = bucket();
    folder.write("lidar/b&c.las", folder.read("lidar/a.las"));
    server.reply(|request| {
        let page = match request.query.as_str() {
            "" => return Reply::Usual,
            query if query.ends_with("continuation-token=a%2B%3D") => "<Contents><Key>b&amp;c.las</Key></Contents>",
            _ => {
                "<Contents><Key>a.las</Key></Contents><Contents><Key>all.vpc</Key></Contents>\
                  <IsTruncated>true</IsTruncated><NextContinuationToken>a+=</NextContinuationToken>"
            }
        };
        Reply::Text(200, format!("<ListBucketResult>{page}</ListBucketResult>"))
    });
    for input in ["s3://lidar", "s3://lidar/", "'s3://lidar/*.las'"] {
        assert_says(folder.run(&format!("{info} {input}")), &["4,000"]);
    }
}
