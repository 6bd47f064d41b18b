#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| specgate::fuzz::objects(data));
