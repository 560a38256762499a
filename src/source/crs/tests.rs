//! Python's tests compare with PROJ and GDAL. These cover what needs neither.

use super::compare::Difference;
use super::{CommonCrs, Crs, GeoKeys};

const UTM: &str = r#"PROJCS["WGS 84 / UTM zone 31N",GEOGCS["WGS 84",DATUM["WGS_1984",
    SPHEROID["WGS 84",6378137,298.257223563]],PRIMEM["Greenwich",0],UNIT["degree",0.0174532925199433]],
    PROJECTION["Transverse_Mercator"],PARAMETER["central_meridian",3],PARAMETER["scale_factor",0.9996],
    PARAMETER["false_easting",500000],UNIT["metre",1,AUTHORITY["EPSG","9001"]]]"#;

fn crs(text: &str) -> Crs {
    Crs::from_text(text).unwrap()
}

fn keyed(keys: &[[u16; 2]]) -> Crs {
    let rows = keys.iter().flat_map(|&[id, value]| [id, 0, 1, value]);
    let directory = Vec::from_iter([1, 1, 0, keys.len() as u16].into_iter().chain(rows));
    Crs::from_keys(GeoKeys::parse(bytemuck::cast_slice(&directory), &[], b"").unwrap())
}

/// Each key's id and value.
fn in_raster(crs: &Crs) -> Vec<[u16; 2]> {
    crs.to_raster_keys().directory(1).chunks(4).skip(1).map(|key| [key[0], key[3]]).collect()
}

#[test]
fn codes_know_their_units() {
    let units = ["EPSG:2154", "epsg:6318", "2992", "EPSG:2263+6360"].map(|text| crs(text).unit().unwrap());
    assert_eq!(units, ["m", "deg", "ft", "US ft"]);
    assert_eq!(crs("EPSG:26910+6360").vertical_unit(), Some("US ft"));
    assert!(["EPSG:1", "EPSG:", "EPSG:5703", "Lambert"].iter().all(|text| text.parse::<Crs>().is_err()));
}

#[test]
fn a_definition_finds_its_code_and_a_units_code_is_not_the_systems() {
    assert_eq!(crs(UTM).epsg(), Some(32631));
    assert_eq!(crs(&UTM.replace(",3]", ",3.5]")).epsg(), None);
}

#[test]
fn spellings_of_one_system_agree() {
    let spellings = [
        crs("EPSG:32631"),
        crs("urn:ogc:def:crs:EPSG::32631"),
        crs(UTM),
        crs(&UTM.replace("WGS 84 / UTM zone 31N", "ours").replace("WGS_1984", "D_WGS_1984")),
        crs(&UTM.replace('[', "(").replace(']', ")")),
        keyed(&[[1024, 1], [2048, 4326], [3072, 32767], [3074, 16031], [3076, 9001]]),
    ];
    for (a, b) in spellings.iter().flat_map(|a| spellings.iter().map(move |b| (a, b))) {
        assert_eq!(a.difference(b), None, "{a:?} and {b:?}");
    }
}

#[test]
fn each_difference_is_named() {
    let edited_under_its_code =
        format!(r#"{},AUTHORITY["EPSG","32631"]]"#, &UTM[..UTM.len() - 1].replace(",3]", ",9]"));
    let cases = [
        (crs("EPSG:26710"), crs("EPSG:26910"), Difference::Datum),
        (crs("EPSG:32631"), crs("EPSG:32632"), Difference::Projection),
        (crs("EPSG:32631"), crs(&edited_under_its_code), Difference::Projection),
        (crs("EPSG:26995"), keyed(&[[3072, 26995], [3076, 9003]]), Difference::Unit),
        (crs("EPSG:26910+5702"), crs("EPSG:26910+6360"), Difference::VerticalDatum),
        (keyed(&[[3072, 26910], [4099, 9001]]), keyed(&[[3072, 26910], [4099, 9003]]), Difference::VerticalUnit),
        (crs(r#"LOCAL_CS["north pit"]"#), crs(r#"LOCAL_CS["south pit"]"#), Difference::Undecided),
    ];
    for (a, b, difference) in cases {
        assert_eq!((a.difference(&b), b.difference(&a)), (Some(difference), Some(difference)), "{a} and {b}");
        assert_eq!((a.difference(&a), b.difference(&b)), (None, None));
    }
}

#[test]
fn a_system_with_no_heights_does_not_join_two_that_differ() {
    let mut common = CommonCrs::default();
    common.admit("flat", Some(&crs("EPSG:2154"))).unwrap();
    common.admit("silent", None).unwrap();
    common.admit("mainland", Some(&crs("EPSG:2154+5720"))).unwrap();
    assert_eq!(common.crs().unwrap().to_text(), "EPSG:2154+5720");
    let refusal = common.admit("island", Some(&crs("EPSG:2154+5721"))).unwrap_err().to_string();
    assert!(refusal.contains("mainland is in") && refusal.contains("vertical datum"), "{refusal}");
}

#[test]
fn keys_that_name_no_system_join_one_unless_they_contradict_it() {
    let joined = |keys: &[[u16; 2]]| {
        let mut common = CommonCrs::default();
        common.admit("partial", Some(&keyed(keys))).unwrap();
        assert_eq!(common.crs(), None);
        common.admit("whole", Some(&crs("EPSG:26910+5703"))).ok().map(|()| common.crs().unwrap().to_text())
    };
    assert_eq!(joined(&[[1024, 1], [3076, 9001], [4099, 9001]]).unwrap(), "EPSG:26910+5703");
    assert_eq!(joined(&[[4096, 5703]]).unwrap(), "EPSG:26910+5703");
    for keys in [[[1024, 1], [3076, 9002]], [[1024, 2], [2054, 9102]], [[4096, 5702], [4099, 9003]]] {
        assert_eq!(joined(&keys), None, "{keys:?}");
    }
}

#[test]
fn a_code_is_believed_beside_its_rounded_parameters() {
    let long_island = crs("EPSG:2263").to_wkt().unwrap();
    let with_latitude = |latitude: &str| {
        let (before, after) = long_island.split_once("40.16666").unwrap();
        crs(&format!("{before}{latitude}{}", after.trim_start_matches(|letter: char| letter.is_ascii_digit()))).epsg()
    };
    assert_eq!(["40.166667", "40.16667"].map(with_latitude), [Some(2263), None]);
}

#[test]
fn wkt_that_proj_would_not_read_whole_is_not_handed_on() {
    let heights = r#"VERT_CS["NAP height",VERT_DATUM["Normaal Amsterdams Peil",2005],UNIT["metre",1]]"#;
    for text in [format!("{UTM},{heights}"), format!(r#"COMPD_CS["both",{UTM}],{heights}"#)] {
        assert_eq!(crs(&text).to_text(), "EPSG:32631+5709");
    }
    assert_eq!(crs(&UTM.replace('[', "(").replace(']', ")")).to_text(), "EPSG:32631");
    assert!(!crs("EPSG:27700").to_wkt().unwrap().contains("TOWGS84"));
}

#[test]
fn a_raster_has_the_keys_that_geotiff_requires() {
    assert_eq!(in_raster(&keyed(&[[2048, 4269]])), [[1024, 2], [1025, 1], [2048, 4269]]);
    assert_eq!(in_raster(&keyed(&[[1024, 0], [1025, 2], [3072, 2154]])), [[1024, 1], [1025, 1], [3072, 2154]]);
    assert_eq!(in_raster(&crs(UTM)), [[1024, 1], [1025, 1], [3072, 32631]]);
    assert_eq!(in_raster(&crs("EPSG:4978")), [[1024, 3], [1025, 1], [2048, 4978]]);
    assert_eq!(in_raster(&crs("EPSG:7415")), [[1024, 1], [1025, 1], [3072, 28992], [4096, 5709]]);
}

#[test]
fn text_keeps_the_heights_and_never_gives_a_code_in_another_unit() {
    assert_eq!(keyed(&[[3072, 26910], [4096, 5703], [4099, 9003]]).to_text(), "EPSG:26910+6360");
    assert_eq!(keyed(&[[3072, 26910], [4096, 5103], [4099, 9001]]).to_text(), "EPSG:26910+5703");
    let in_feet = keyed(&[[3072, 26910], [3076, 9002]]);
    assert_eq!((in_feet.epsg(), crs(&in_feet.to_text()).unit()), (None, Some("ft")));
}

#[test]
fn a_foot_of_height_is_a_foot_though_its_size_is_given_as_one() {
    let heights = r#"VERTCS["NAVD88",VERT_DATUM["North American Vertical Datum 1988",2005,AUTHORITY["EPSG","5103"]],
        UNIT["US survey foot",1.0],AUTHORITY["EPSG","5703"]]"#;
    let stated = crs(&format!("{},{heights}]", &UTM[..UTM.len() - 1]));
    assert_eq!(stated.to_text(), "EPSG:32631+6360");
}

#[test]
fn whatever_is_written_is_read_back_as_the_same_system() {
    let mut random = fastrand::Rng::with_seed(0);
    let drawn =
        std::iter::repeat_with(|| random.u32(2000..32767)).filter(|&code| super::registry::system(code).is_some());
    // These have a datum that moved back, two origins, and fixed coefficients.
    for code in drawn.take(150).chain([2180, 9549, 5515]) {
        let stated = crs(&code.to_string());
        let as_wkt = crs(&stated.to_wkt().unwrap());
        for written in [crs(&stated.to_text()), Crs::from_keys(as_wkt.to_raster_keys()), as_wkt] {
            assert_eq!(stated.difference(&written), None, "{code} became {written:?}");
        }
    }
}
