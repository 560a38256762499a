//! Kernels that include headers, and pragmas under the preprocessor's conditions.

use gridfold::{Columns, Job, Kernel, Session};

use crate::support::{Folder, assert_says, devices, sessions, totals};

const MAIN: &str = "#include \"lib/value.h\"
#pragma gridfold plane(top, f64, max)
__device__ void fold(const Point& p, Cell cell, const Params&) { cell.top.max(value(p, cell)); }\n";

/// A kernel in `kernels/`, whose header includes another that gives this value.
fn write_kernel(folder: &Folder, value: &str) {
    folder.write("kernels/main.cu", MAIN);
    folder
        .write("kernels/lib/value.h", "#pragma once\n#include <math.h>\n#include \"inner.h\"\n#include \"inner.h\"\n");
    let function =
        format!("template <class P, class C> __device__ double value(const P& p, C cell) {{ return {value}; }}");
    folder.write("kernels/lib/inner.h", format!("\u{feff}#pragma once\r\n#include \"value.h\"\r\n{function}"));
}

#[test]
fn a_header_sees_the_index_and_the_centre_and_an_edit_takes_effect() {
    let folder = Folder::new();
    for device in devices() {
        let job = format!("gridfold grid synthetic:30k --cell 1000 --segment 4096 --device {device}");
        for (value, expected) in [("p.index", 29_999), ("p.index + 1", 30_000), ("cell.centre(0)", 500)] {
            write_kernel(&folder, value);
            let out = folder.run(&format!("GRIDFOLD_CACHE=cache {job} --kernel kernels/main.cu -o -"));
            assert_eq!(out, format!("x,y,top\n500,500,{expected}\n"), "{value} on {device}");
        }
    }
}

#[test]
fn a_session_does_not_keep_a_kernel_whose_header_changed() {
    let (folder, points) = (Folder::new(), Columns::xyz(&[0.5], &[0.5], &[0.0]).unwrap());
    for mut session in sessions() {
        for value in [1.0, 2.0] {
            write_kernel(&folder, &value.to_string());
            let job = Job::cell(1.0).kernel(Kernel::open(folder.path("kernels/main.cu")).unwrap());
            assert_eq!(totals(&session.run(&job, &points).unwrap()), [value]);
        }
    }
}

#[test]
fn an_edit_to_a_header_that_the_compiler_finds_takes_effect() {
    let folder = Folder::new();
    folder.write("k.cu", MAIN.replace("\"lib/value.h\"", "<site.h>"));
    for value in [1, 2] {
        folder.write("include/site.h", format!("#define value(p, cell) {value}\n"));
        let line = "CPATH=$PWD/include GRIDFOLD_CACHE=cache gridfold grid synthetic:9 --cell 1000 --kernel k.cu";
        assert_eq!(folder.run(&format!("{line} --device cpu -o -")), format!("x,y,top\n500,500,{value}\n"));
    }
}

#[test]
fn a_kernel_can_ask_whether_a_header_is_there() {
    let folder = Folder::new();
    let choice = "#if __has_include(\"site.h\")\n#include \"site.h\"\n#else\n#define value(p, cell) 1\n#endif";
    folder.write("kernels/k.cu", MAIN.replace("#include \"lib/value.h\"", choice));
    for value in [1, 2] {
        for device in devices() {
            let line = format!("gridfold grid synthetic:9 --cell 1000 --kernel kernels/k.cu --device {device} -o -");
            assert_eq!(folder.run(&line), format!("x,y,top\n500,500,{value}\n"), "{device}");
        }
        folder.write("kernels/site.h", "#define value(p, cell) 2\n");
    }
}

#[test]
fn states_merge_after_a_header_was_edited() {
    let folder = Folder::new();
    for value in ["7", "5"] {
        write_kernel(&folder, value);
        let job = "gridfold grid synthetic:9 --cell 1000 --kernel kernels/main.cu --device cpu";
        folder.run(&format!("{job} -o {value}.gridfold"));
    }
    assert_eq!(folder.run("gridfold merge 5.gridfold 7.gridfold -o -"), "x,y,top\n500,500,7\n");
}

#[test]
fn an_error_in_a_header_names_its_file_and_line() {
    let folder = Folder::new();
    write_kernel(&folder, "undeclared");
    for device in devices() {
        let line = format!("gridfold grid synthetic:9 --cell 1000 --kernel kernels/main.cu --device {device} -o -");
        let said = folder.expect(1, &line).1;
        assert!(said.contains("inner.h:3") || said.contains("inner.h(3)"), "{said}");
    }
    folder.write("kernels/lib/inner.h", "\n#pragma gridfold plane(n, u32, multiply)\n");
    let said = folder.expect(1, "gridfold grid synthetic:9 --cell 1000 --kernel kernels/main.cu -o -").1;
    assert_says(said, &["inner.h:2", "multiply"]);
}

#[test]
fn only_the_pragmas_that_the_preprocessor_keeps_are_obeyed() {
    let (kept, dropped) = ("#pragma gridfold band(kept, n)", "#pragma gridfold band(dropped, n)");
    let texts = [
        format!("#if 0\n{dropped}\n#pragma gridfold nonsense\n#include \"missing.h\"\n#endif\n{kept}"),
        format!("#if 0\n#if 1\n{dropped}\n#else\n{dropped}\n#endif\n#else\n{kept}\n#endif"),
        format!("#define MODE 2\n#if MODE == 1\n{dropped}\n#elif MODE * 2 > 3\n{kept}\n#else\n{dropped}\n#endif"),
        format!("#define A\n#undef A\n#ifdef A\n{dropped}\n#endif\n#if !defined(A) && !B\n{kept}\n#endif"),
        format!(
            "#define ON(x) x\n#define BOTH(a, b) (ON(a) && (b))\n#if BOTH(1, ON(0))\n{dropped}\n#else\n{kept}\n#endif"
        ),
        format!("#ifndef __MINE_H__\n#define __MINE_H__\n{kept}\n#endif\n/*\n{dropped}\n*/\n// {dropped}"),
    ];
    let points = Columns::xyz(&[0.5], &[0.5], &[0.0]).unwrap();
    let rest = "#pragma gridfold plane(n, u32, add)
        __device__ void fold(const Point&, Cell cell, const Params&) { cell.n.add(1); }";
    for text in texts {
        let job = Job::cell(1.0).kernel(Kernel::new("k.cu", &format!("{text}\n{rest}")).unwrap());
        assert_eq!(Session::cpu().run(&job, &points).unwrap().names(), ["kept"], "{text}");
    }
}
