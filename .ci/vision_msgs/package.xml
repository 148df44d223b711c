<?xml version="1.0"?>
<package format="3">
  <name>vision_msgs</name>
  <version>0.0.0</version>
  <description>LabelInfo alone, for the tests of tta_ros.</description>
  <maintainer email="maintainers@tta-ros.example">tta_ros maintainers</maintainer>
  <license>Apache-2.0</license>
  <depend>std_msgs</depend>
  <member_of_group>rosidl_interface_packages</member_of_group>
</package>
