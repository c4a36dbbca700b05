<?xml version="1.0" encoding="UTF-8"?>
<!-- Like fastdds.xml, but senders are asked to use UDP. Shared memory is sized by the sender, and a
     socket's buffer by the receiver, so this works with a camera on Fast DDS's defaults. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>large_shared_memory</transport_id>
      <type>SHM</type>
      <segment_size>16777216</segment_size>
    </transport_descriptor>
    <transport_descriptor>
      <transport_id>udp</transport_id>
      <type>UDPv4</type>
      <receiveBufferSize>16777216</receiveBufferSize>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="pdfnet" is_default_profile="true">
    <rtps>
      <defaultUnicastLocatorList><locator><udpv4/></locator></defaultUnicastLocatorList>
      <userTransports>
        <transport_id>large_shared_memory</transport_id>
        <transport_id>udp</transport_id>
      </userTransports>
      <useBuiltinTransports>false</useBuiltinTransports>
      <!-- A process that misses our first announcements would wait 3 s for the next. -->
      <builtin>
        <discovery_config>
          <leaseAnnouncement><sec>0</sec><nanosec>500000000</nanosec></leaseAnnouncement>
        </discovery_config>
      </builtin>
    </rtps>
  </participant>
  <!-- A service drops its answer if discovery of the caller takes longer; by default, 100 ms. -->
  <publisher profile_name="service">
    <qos>
      <reliability><max_blocking_time><sec>5</sec></max_blocking_time></reliability>
    </qos>
  </publisher>
</profiles>
