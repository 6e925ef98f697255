-- How BANG code is built: with Cambricon's toolkit, or else for the simulator.

option("cambricon-mlu", {default = false,
                         description = "Build for Cambricon MLUs, with the toolkit in NEUWARE_HOME"})
option("bang-arch", {default = "detect",
                     description = "The MLU architectures to build for, separated by commas; " ..
                                   "detect is mtp_592, and mtp_372 if cncc has it"})

-- Architectures from mtp_372 on. Those named tp_ have no SRAM.
local oldest_arch = 372

-- Compiles .mlu files with cncc, and links CNRT.
rule("bang.toolkit", function ()
    set_extensions(".mlu")
    on_config(function (target)
        local home = os.getenv("NEUWARE_HOME")
        if not home or home == "" then
            raise("--cambricon-mlu=y needs Cambricon's CNToolkit, but NEUWARE_HOME is not set")
        end
        home = path.absolute(home)
        local missing = {}
        for _, part in ipairs({"bin/cncc", "include/cnrt.h", "lib64/libcnrt.so"}) do
            if not os.isfile(path.join(home, part)) then
                table.insert(missing, part)
            end
        end
        if #missing > 0 then
            raise("NEUWARE_HOME is %s, which lacks %s", home, table.concat(missing, ", "))
        end

        -- As in Cambricon's own builds, cncc is told in each way where the rest of its toolkit is.
        local libraries = path.join(home, "lib64")
        local cncc, home_flag = path.join(home, "bin/cncc"), "--neuware-path=" .. home
        local function put_first(folder, variable)
            local rest = os.getenv(variable)
            return rest and rest ~= "" and folder .. ":" .. rest or folder
        end
        local environment = {PATH = put_first(path.directory(cncc), "PATH"),
                             LD_LIBRARY_PATH = put_first(libraries, "LD_LIBRARY_PATH")}

        local function compiles_for(arch)
            local source = os.tmpfile() .. ".mlu"
            io.writefile(source, "#include <bang.h>\n__mlu_global__ void nothing() {}\n")
            return try {function ()
                os.runv(cncc, {"-c", source, "-o", source .. ".o", "--bang-mlu-arch=" .. arch,
                               home_flag}, {envs = environment})
                return true
            end}
        end

        local archs = get_config("bang-arch")
        if archs == "detect" then
            -- Cambricon's own libraries have dropped the MLU370, and its compiler may follow.
            local dropped = not compiles_for("mtp_372") and compiles_for("mtp_592")
            archs = dropped and "mtp_592" or "mtp_372,mtp_592"
            print("building BANG kernels for %s", archs)
        end
        local flags = {}
        for _, arch in ipairs((archs .. ","):split(",", {strict = true})) do
            if arch:match("^mtp_%d+$") and tonumber(arch:sub(5)) >= oldest_arch then
                table.insert(flags, "--bang-mlu-arch=" .. arch)
            elseif arch ~= "" or #flags == 0 then
                raise('--bang-arch names "%s", expected mtp_372 or a later architecture', arch)
            end
        end
        table.join2(flags, "-O3", "-fPIC", "-Wall", "-std=c++17", "-pthread", home_flag,
                    "-I" .. path.join(os.projectdir(), "src"), "-I" .. path.join(home, "include"))
        target:data_set("cncc", {program = cncc, flags = flags, environment = environment})

        target:add("sysincludedirs", path.join(home, "include"))
        target:add("linkdirs", libraries)
        -- Unlike a RUNPATH, an RPATH also serves CNRT when it looks for the driver's library.
        target:add("shflags", "-Wl,--disable-new-dtags,-rpath," .. libraries, {force = true})
        target:add("links", "cnrt")
    end)
    on_buildcmd_file(function (target, commands, source, options)
        local cncc, object = target:data("cncc"), target:objectfile(source)
        table.insert(target:objectfiles(), object)
        commands:show_progress(options.progress, "compiling.bang %s", source)
        commands:mkdir(path.directory(object))
        commands:vrunv(cncc.program, table.join("-c", source, "-o", object, cncc.flags),
                       {envs = cncc.environment})
        commands:add_depfiles(source, os.files("src/bang/kernels/*.h"), "src/ops/sampling_rule.h")
        commands:add_depvalues(cncc.program, table.concat(cncc.flags, " "))
        commands:set_depmtime(os.mtime(object))
        commands:set_depcache(target:dependfile(object))
    end)
end)

-- Compiles .mlu files as C++ for the simulator. Two pieces of syntax need rewriting for that, line
-- for line: a launch, and the declaration of an on-chip array, of which each core has its own.
rule("bang.simulator", function ()
    set_extensions(".mlu")
    on_config(function (target)
        for _, source in ipairs(table.clone((target:sourcefiles()))) do
            if path.extension(source) == ".mlu" then
                local text = io.readfile(source):gsub(
                    "([%w_]+)<<<(.-)>>>", "::infiniop::sim::launcher<__BANG_ARCH__>(%1, %2)")
                for keyword, space in pairs({__nram__ = "kNram", __mlu_shared__ = "kSram"}) do
                    text = text:gsub(keyword .. " ([%w_]+) ([%w_]+)(%b[]);",
                                     "auto &%2 = ::infiniop::sim::declare<%1%3>(" ..
                                     "::infiniop::sim::Space::" .. space .. ', "%2");')
                end
                text = '#line 1 "' .. source .. '"\n' .. text
                local rewritten = path.join(target:autogendir(), source .. ".cc")
                if not os.isfile(rewritten) or io.readfile(rewritten) ~= text then
                    io.writefile(rewritten, text)
                end
                target:add("files", rewritten,
                           {includedirs = path.directory(source), cxxflags = "-Wdouble-promotion"})
            end
        end
    end)
    on_build_file(function () end)
end)
