cellrun_part(protocol . USES support PkgConfig::zmq PkgConfig::jansson PkgConfig::sodium)
cellrun_part(e2b_protocol e2b USES protocol)
