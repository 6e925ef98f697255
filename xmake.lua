set_project("infiniop")
set_xmakever("3.0.0")
set_defaultmode("release")
set_languages("c99", "cxx17")
set_warnings("allextra")
add_includedirs("include")
-- xmake would turn its cache off in CI, where the tests that build again rely on it.
set_policy("build.ccache", true)

option("werror", {default = false, description = "Treat compiler warnings as errors"})
if has_config("werror") then
    add_cxflags("-Werror")
end

-- An option that is unset or one of `values`. xmake itself takes them as a mere hint.
local function choice(name, values, description)
    option(name, function ()
        set_values(table.unpack(values))
        set_description(description)
        after_check(function (option)
            local value = option:value()
            if value and not table.contains(values, value) then
                raise('--%s is "%s", expected one of %s', name, value, table.concat(values, ", "))
            end
        end)
    end)
    return get_config(name)
end

local sanitizers = {
    address = "address,undefined,float-cast-overflow",
    thread = "thread",
    fuzzer = "fuzzer-no-link,address,undefined"
}
local sanitizer = sanitizers[choice("sanitize", table.orderkeys(sanitizers),
                                    "Instrument all code; `fuzzer` needs --toolchain=clang")]
if sanitizer then
    local flag = "-fsanitize=" .. sanitizer
    -- -g1 is enough for the lines of a report, and much quicker to compile than -g.
    add_cxflags(flag, "-fno-sanitize-recover=all", "-fno-omit-frame-pointer", "-g1", {force = true})
    add_ldflags(flag, {force = true})
    add_shflags(flag, {force = true})
    -- This compiles as quickly as -O0, and runs much faster.
    add_cxflags("-Og", {force = true})
elseif is_mode("debug") then
    set_optimize("none")
    add_cxflags("-g")
else
    set_optimize("faster")
end

option("unity", {default = true,
                 description = "Compile sources in groups; without, a small edit rebuilds sooner"})

-- Compiles the files of each unity_group as one, which reads their headers once.
local function grouped()
    if has_config("unity") then
        add_rules("c++.unity_build", {batchsize = 1})
    end
end

-- Code that is on no hot path gets -O1, which compiles much sooner.
local function cold()
    if not sanitizer and not is_mode("debug") then
        set_optimize("fast")
    end
end

-- The hot loops are unrolled and inlined by hand, and gain only from these two parts of -O3. The
-- other parts would add half to the time of a build.
local function hot()
    if not sanitizer and not is_mode("debug") then
        add_cxflags("-ftree-vectorize", "-fpeel-loops")
    end
end

-- A fused multiply-add rounds once where other processors round twice, and could change a token.
local unfused = "-ffp-contract=off"

-- Settings of all code inside the libraries.
local function internal()
    add_includedirs("src")
    set_symbols("hidden")
    add_cxflags("-fPIC")
end

local function library(exports)
    set_kind("shared")
    internal()
    add_files(exports or "src/exports.map")
    -- nodelete: sleeping worker threads must keep their code after a dlclose.
    add_shflags("-Wl,-z,nodelete", "-Wl,-rpath,$ORIGIN", {force = true})
    if not sanitizer then -- clang leaves a sanitizer's functions for the program to define
        add_shflags("-Wl,-z,defs", {force = true})
    end
    add_syslinks("pthread", "dl")
end

-- src/cpu/simd is compiled once for each of these; src/cpu/machine/isa.cc chooses at run time.
local isas = {{"portable"}}
if is_arch("x86_64") then
    table.insert(isas, {"avx2", "-march=x86-64-v3"})
    table.insert(isas, {"avx512", "-march=x86-64-v4"})
end
local widest = choice("isa", {"portable", "avx2", "avx512"}, "Leave out the wider instruction sets")
for index, isa in ipairs(isas) do
    if isa[1] == widest then
        isas = table.slice(isas, 1, index)
    end
end
add_defines("INFINIOP_WIDEST_BUILT=" .. #isas - 1)
for _, isa in ipairs(isas) do
    target(isa[1], function ()
        set_kind("object")
        set_default(false)
        internal()
        grouped()
        -- Each of these two takes about as long to compile as all the rest.
        add_files("src/cpu/simd/matmul.cc", "src/cpu/simd/packed.cc")
        add_files("src/cpu/simd/*.cc|matmul.cc|packed.cc|sampling.cc", {unity_group = "kernels"})
        add_files("src/cpu/simd/sampling.cc", {force = {cxxflags = unfused}})
        add_defines("INFINIOP_ISA_NAMESPACE=" .. isa[1])
        add_cxflags("-fno-exceptions", "-fno-math-errno")
        if isa[2] then
            add_cxflags(isa[2], {force = true})
        end
        if isa[1] == "portable" and is_arch("x86_64") then
            cold() -- a fallback, for processors from before AVX2
        else
            hot()
        end
    end)
end

includes("src/bang/rules.lua")
local simulated = not has_config("cambricon-mlu")

-- Gives a target CNRT, and a compiler for its .mlu files.
local function bang()
    if simulated then
        add_rules("bang.simulator")
        add_deps("infinisim")
    else
        add_rules("bang.toolkit")
    end
end

if simulated then
    target("infinisim", function ()
        library("src/bang/sim/exports.map")
        cold()
        grouped()
        add_files("src/bang/sim/*.cc|intrinsics.cc", {unity_group = "simulator"})
        -- The BANG tests spend their time in these loops, which run several times faster as vectors.
        add_files("src/bang/sim/intrinsics.cc",
                  {cxxflags = not sanitizer and "-O3" or nil})
        add_defines("__BANG_ARCH__=592") -- it implements the intrinsics of every architecture
        add_includedirs("src/bang/sim/include", {public = true})
    end)
end

-- Links these libraries, without what they themselves were built with.
local function client_of(...)
    add_deps({...}, {inherit = false})
    on_load(function (target)
        target:add("linkdirs", target:targetdir())
    end)
    add_links(...)
end

target("infinirt", function ()
    library()
    bang()
    grouped()
    add_files("src/runtime/*.cc", "src/core/error.cc", "src/**/driver.cc", {unity_group = "runtime"})
    add_headerfiles("include/(**.h)")
end)

target("infiniccl", function ()
    library()
    cold()
    grouped()
    client_of("infinirt")
    add_files("src/ccl/*.cc", "src/core/error.cc", {unity_group = "ccl"})
end)

target("infiniop", function ()
    library()
    bang()
    add_deps("infinirt")
    hot()
    add_cxxflags(unfused, {force = true})
    grouped()
    add_files("src/core/*.cc", "src/ops/**.cc", {unity_group = "plans"})
    add_files("src/cpu/**.cc|machine/driver.cc|simd/**", {unity_group = "cpu"})
    -- In no group, so that a build for a card finds all the groups in the compiler cache.
    add_files("src/bang/*.cc|driver.cc", "src/bang/kernels/*.mlu")
    for _, isa in ipairs(isas) do
        add_deps(isa[1])
    end
    after_install(function (target)
        local version = io.readfile("include/infinicore.h"):match('INFINI_VERSION "(.-)"')
        for _, template in ipairs(os.files("src/install/**.in")) do
            local file = path.relative(template, "src/install"):gsub("%.in$", "")
            io.writefile(path.join(target:installdir(), "lib", file),
                         (io.readfile(template):gsub("@VERSION@", version)))
        end
    end)
end)

-- A plug-in for another program, and a client of the public C API.
local function plugin(name, folder)
    target(name, function ()
        library(folder .. "/exports.map")
        cold()
        grouped()
        client_of("infiniop", "infinirt")
        add_files(folder .. "/*.cc", {unity_group = "plugin"})
    end)
end
plugin("infiniop_mindspore", "src/mindspore")
plugin("ggml-infiniop", "src/ggml")

local function program(file)
    set_kind("binary")
    set_default(false)
    add_files(file)
    add_includedirs("src")
    add_cflags("-pedantic")
    cold()
    client_of("infiniop", "infiniccl", "infinirt")
    on_config(function (target)
        -- A cross linker does not follow the libraries' own search path.
        target:add("ldflags", "-Wl,-rpath-link," .. target:targetdir(), {force = true})
    end)
    add_rpathdirs("$ORIGIN")
    add_syslinks("pthread", "m", "dl")
end

-- Makes each file a program that `xmake test` runs.
local function programs(prefix, files, settings)
    for _, file in ipairs(files) do
        target(prefix .. path.basename(file), function ()
            program(file)
            add_tests("default", {runenvs = {INFINIOP_BANG_SIMULATOR = "1"}})
            if settings then
                settings()
            end
        end)
    end
end

programs("test_", table.join(os.files("test/native/*.c"), os.files("test/native/*.cc")))
target("test_replay", function ()
    set_default(false)
    -- The calls that it replays lie beside it.
    after_build(function (target)
        local calls = target:targetfile() .. ".calls"
        import("core.project.depend").on_changed(function ()
            os.execv("python3", {"-m", "cases.support.replay", calls},
                     {envs = {PYTHONPATH = "test"}})
        end, {dependfile = target:dependfile(calls), changed = not os.isfile(calls),
              files = table.join(os.files("test/**.py"), "python/infiniop/_cli/selftest/rows.py")})
    end)
end)
programs("example_", (os.files("examples/*.cc")))
if simulated then
    local files = table.join(os.files("test/simulator/*.cc"), os.files("test/simulator/*.mlu"))
    programs("simulator_", files, function ()
        bang()
        add_includedirs("test/native")
    end)
end
if sanitizer then
    target("misuse", function ()
        program("test/sanitizers/misuse.cc")
        add_includedirs("test/native")
    end)
end
