cellrun_part(protocol . USES support PkgConfig::zmq PkgConfig::jansson PkgConfig::sodium)
